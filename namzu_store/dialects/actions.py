"""What a tool call does, whichever agent spelled it: runs a command, or changes a file."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from namzu_store import values
from namzu_store.dialects import text

_RUNS = re.compile(r"bash|shell|command|exec|terminal", re.I)
_WRITES = re.compile(r"write|create|edit", re.I)
_BEGIN, _END = "*** Begin Patch", "*** End Patch"

# Names of arguments, in lower case and without underscores.
_COMMAND = ("command", "cmd", "commands")
_PATH = ("filepath", "path", "absolutepath", "notebookpath")
_OLD = ("oldstring", "oldstr", "oldtext")
_NEW = ("newstring", "newstr", "newtext")
_WHOLE = ("content", "filetext", "newsource", *_NEW)
_SUBJECT = ("description", "pattern", "query", "url", *_PATH, "prompt")


class Edit(NamedTuple):
    """`old` is empty where the call only gives the new text."""

    old: str
    new: str


class Action(NamedTuple):
    """Each argument is in one field only, apart from `subject`, which names the call."""

    subject: str
    command: str | None = None
    edits: tuple[Edit, ...] = ()
    patch: str | None = None
    """In the form of `apply_patch`."""
    rest: Any = None


def of_call(name: str | None, arguments: str) -> Action:
    """Takes the arguments as a transcript's entry has them."""
    try:
        given = values.loads(arguments)
    except ValueError:
        given = arguments
    if not isinstance(given, dict):
        is_patch = isinstance(given, str) and given.startswith(_BEGIN)
        return _patching(given) if is_patch else Action(arguments, rest=given)
    rest = dict(given)
    if _RUNS.search(name or "") and (command := _command(rest)):
        return _running(command, rest)
    for key, value in given.items():
        if isinstance(value, str) and value.startswith(_BEGIN):
            del rest[key]
            return _patching(value)._replace(rest=rest)
    if (path := _text(rest, _PATH)) and (edits := tuple(_edits(name or "", rest))):
        return Action(rest.pop(path), edits=edits, rest=rest)
    named = next(filter(None, (_text(given, (key,)) for key in _SUBJECT)), None)
    return Action(given[named] if named else text.words(given), rest=given)


def _key(fields: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((key for key in fields if key.lower().replace("_", "") in names), None)


def _text(fields: dict[str, Any], names: tuple[str, ...]) -> str | None:
    """The key of such an argument, if its value is text."""
    key = _key(fields, names)
    return key if key and isinstance(fields[key], str) else None


def _command(rest: dict[str, Any]) -> str | None:
    key = _key(rest, _COMMAND)
    given = rest[key] if key else None
    words = [given] if isinstance(given, str) else given
    if not (key and isinstance(words, list) and all(isinstance(word, str) for word in words)):
        return None
    del rest[key]
    if len(words) == 1 or key == "commands":
        return "\n".join(words)
    if len(words) == 3 and words[1] in ("-c", "-lc"):
        return str(words[2])
    return " ".join(words) if words[:1] == ["apply_patch"] else shlex.join(words)


def _running(command: str, rest: dict[str, Any]) -> Action:
    before, begin, more = command.partition(_BEGIN)
    patch, end, after = more.partition(f"\n{_END}")
    if not (end and "apply_patch" in before):
        return Action(command, command, rest=rest)
    return _patching(begin + patch + end)._replace(command=f"{before}…{after}", rest=rest)


def _patching(patch: str) -> Action:
    paths = re.findall(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", patch, re.M)
    lines = (line for line in patch.strip().split("\n") if line not in (_BEGIN, _END))
    return Action(", ".join(paths), patch="\n".join(lines))


def _edits(name: str, rest: dict[str, Any]) -> Iterator[Edit]:
    listed = rest.get("edits")
    if isinstance(listed, list) and listed and all(map(_is_replacement, listed)):
        for fields in rest.pop("edits"):
            yield _replacement(dict(fields))
    elif _is_replacement(rest):
        yield _replacement(rest)
    elif _WRITES.search(name) and (key := _text(rest, _WHOLE)):
        yield Edit("", rest.pop(key))


def _is_replacement(fields: Any) -> bool:
    return isinstance(fields, dict) and bool(_text(fields, _OLD) and _text(fields, _NEW))


def _replacement(fields: dict[str, Any]) -> Edit:
    return Edit(*(fields.pop(_text(fields, names) or "") for names in (_OLD, _NEW)))


def output_of(result: str) -> tuple[str, dict[str, Any]]:
    """A command's output, and what its agent wrapped around it in JSON."""
    try:
        given = values.loads(result) if result.startswith("{") else None
    except ValueError:
        given = None
    if isinstance(given, dict) and isinstance(given.get("output"), str):
        return given.pop("output"), given
    return result, {}
