"""Tools' arguments and results as people read them, rather than as escaped JSON."""

from collections.abc import Iterator
from typing import Any

from namzu_store import values
from namzu_store.model import Entry

_DEEPEST = 8


def _is_simple(value: Any) -> bool:
    return not isinstance(value, dict | list) and not (isinstance(value, str) and "\n" in value)


def _lines(label: str, value: Any, depth: int) -> Iterator[str]:
    margin = "  " * depth
    if isinstance(value, str) and "\n" in value:
        yield margin + label
        yield from (f"{margin}  {line}" for line in value.rstrip("\n").split("\n"))
    elif isinstance(value, dict) and value and depth < _DEEPEST:
        lines = _fields(value, depth + 1)
        yield f"{margin}- {next(lines).lstrip()}" if label == "-" else margin + label
        yield from lines
    elif isinstance(value, list) and depth < _DEEPEST and not _fits_a_line(value):
        yield margin + label
        for item in value:
            yield from _lines("-", item, depth + 1)
    else:
        said = value if isinstance(value, str) and value else values.dumps(value).decode()
        yield f"{margin}{label} {said}"


def _fits_a_line(items: list[Any]) -> bool:
    return all(map(_is_simple, items)) and b"\\" not in values.dumps(items)


def _fields(value: dict[str, Any], depth: int) -> Iterator[str]:
    for key, part in value.items():
        yield from _lines(f"{key}:", part, depth)


def laid_out(value: Any) -> str:
    """A JSON object as a field to a line, and any other value as it is."""
    if isinstance(value, dict):
        return "\n".join(_fields(value, 0))
    return (
        value if isinstance(value, str) else "" if value is None else values.dumps(value).decode()
    )


def readable(entry: Entry) -> str:
    """An entry's text, with a tool's JSON object laid out as a field to a line.

    A result may be a file's very content, so it is laid out only if it has lines folded into one.
    """
    said = entry.text
    is_folded = entry.kind == "tool_result" and "\\n" in said and "\n" not in said.rstrip()
    if not (said.startswith("{") and (entry.kind == "tool_call" or is_folded)):
        return said
    try:
        return laid_out(values.loads(said))
    except ValueError:  # a model may write arguments that are not JSON
        return said
