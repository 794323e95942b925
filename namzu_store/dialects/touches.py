"""Which files a tool call reads or edits, by the names that agents give their tools."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from namzu_store import values

Action = Literal["read", "edit"]

_READERS = ("read", "read_file", "read_files", "read_many_files", "notebookread", "view")
_EDITORS = (
    "edit", "multiedit", "notebookedit", "write", "write_file", "replace", "create", "editor",
    "edit_file", "write_to_file", "replace_in_file", "str_replace_editor",
    "str_replace_based_edit_tool",
)  # fmt: skip
_PATCHERS = ("apply_patch", "patch")
_ACTIONS: dict[str, Action] = dict.fromkeys(_READERS, "read")
_ACTIONS |= dict.fromkeys(_EDITORS, "edit")
_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "notebook_path", "paths", "files")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.M)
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
        for path in _PATCHED.findall(part) if isinstance(part, str) else ():
            yield Touch(path.strip(), "edit")
