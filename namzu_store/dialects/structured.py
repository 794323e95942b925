"""What search takes from structured content beyond its words: numbers, ids, keys and paths."""

from collections.abc import Iterator
from typing import Any

from namzu_store.dialects import text

_NAMING_FIELDS = ("id", "file_id", "name", "filename", "path", "title", "description", "text")
# Their ids and numbers are the protocol's. A call's arguments are taken with the call.
_PROTOCOL_BLOCKS = text.REASONING_BLOCKS | {"tool_use", "redacted_thinking"}


def searchable(content: Any) -> str:
    """Its words come first and together, so that nothing gets into the middle of a phrase."""
    said = text.words(content)
    if type(content) is str:
        return said
    return "\n".join(filter(None, [said, *map(text.words, _details(content))]))


def _details(content: Any) -> Iterator[str]:
    pending = [content]
    while pending:
        item = pending.pop()
        if type(item) in (int, float):
            yield str(item)
        elif type(item) is list:
            pending += reversed(item)
        elif type(item) is dict:
            kind = str(item.get("type"))
            if kind in _PROTOCOL_BLOCKS or (kind == "text" and "text" in item):
                continue
            if "type" not in item:  # no protocol's block, so its keys may be ids or files' names
                yield from item
            # Of these, `words` takes nothing, as any other field may hold encoded bytes.
            is_passed_over = kind in text.BINARY_BLOCKS or kind == "text"
            named = (item.get(name) for name in (_NAMING_FIELDS if is_passed_over else ["id"]))
            yield from (value for value in named if type(value) is str)
            pending += (
                value
                for value in reversed(item.values())
                if not is_passed_over or type(value) in (int, float)
            )
