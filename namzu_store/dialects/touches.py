"""Which files a tool call reads or edits, by the names that agents give their tools."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from namzu_store import values
from namzu_store.dialects import shell
from namzu_store.dialects.shell import Action

_READERS = (
    "read",
    "read_file",
    "read_files",
    "read_many_files",
    "notebookread",
    "view",
    "view_image",
)
_EDITORS = (
    "edit", "multiedit", "notebookedit", "write", "write_file", "replace", "create", "editor",
    "edit_file", "write_to_file", "replace_in_file", "str_replace_editor",
    "str_replace_based_edit_tool",
)  # fmt: skip
_PATCHERS = ("apply_patch", "patch")
_ACTIONS: dict[str, Action] = dict.fromkeys(_READERS, "read")
_ACTIONS |= dict.fromkeys(_EDITORS, "edit")
_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "notebook_path", "paths", "files")
_SHELLS = (
    "bash", "shell", "shell_command", "exec_command", "local_shell", "container.exec",
    "run_shell_command", "run_commands", "execute_command",
)  # fmt: skip
_FOLDER_KEYS = ("workdir", "working_directory", "cwd", "dir_path", "directory")
_LONGEST_PATH = 4096


class Touch(NamedTuple):
    """`path` may be relative to the session's directory."""

    path: str
    action: Action


def of_call(name: str | None, arguments: Any) -> list[Touch]:
    """Takes a call as `text.tool_calls` gives it. This runs for every call that is indexed."""
    tool = (name or "").lower()
    if tool in _ACTIONS:
        given = _decoded(arguments)
        viewed = isinstance(given, dict) and given.get("command") == "view"
        found = [Touch(path, "read" if viewed else _ACTIONS[tool]) for path in _paths(given)]
    elif tool in _PATCHERS:
        found = list(_patched(_decoded(arguments)))
    elif tool in _SHELLS and (not isinstance(arguments, str) or shell.MENTION.search(arguments)):
        found = list(_in_a_shell(_decoded(arguments)))
    else:
        return []
    return [touch for touch in dict.fromkeys(found) if 0 < len(touch.path) <= _LONGEST_PATH]


def _decoded(arguments: Any) -> Any:
    try:
        return values.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def _paths(given: Any) -> Iterator[str]:
    for key in _PATH_KEYS if isinstance(given, dict) else ():
        value = given.get(key)
        for item in value if isinstance(value, list) else [value]:
            path = item.get("path") if isinstance(item, dict) else item
            if isinstance(path, str):
                yield path


def _patched(given: Any) -> Iterator[Touch]:
    for part in given.values() if isinstance(given, dict) else [given]:
        for path in shell.patched(part) if isinstance(part, str) else ():
            yield Touch(path, "edit")


def _in_a_shell(given: Any) -> Iterator[Touch]:
    if not isinstance(given, dict):
        return
    folder = next((given[key] for key in _FOLDER_KEYS if isinstance(given.get(key), str)), "")
    several = given.get("commands")
    for command in several if type(several) is list else [given.get("command") or given.get("cmd")]:
        yield from map(Touch._make, shell.touched(command, folder))
