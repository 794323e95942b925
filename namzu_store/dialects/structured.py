"""What search takes from structured content beyond its words: numbers, ids, keys and paths."""

from collections.abc import Iterator
from typing import Any

from namzu_store.dialects import text

_NAMING_FIELDS = ("id", "file_id", "name", "filename", "path", "title", "description", "text")
# Their ids and numbers are the protocol's. A call's arguments are taken with the call.
_PROTOCOL_BLOCKS = text.REASONING_BLOCKS | {"tool_use", "redacted_thinking"}
_OF_A_THOUGHT = {"type", "thinking", "signature"}


def searchable(content: Any) -> str:
    """Its words come first and together, so that nothing gets into the middle of a phrase."""
    if type(content) is str:
        return text.words(content)
    if (said := _only_text(content)) is not None:
        return text.words(said)
    return "\n".join(filter(None, [text.words(content), *map(text.words, _details(content))]))


def _only_text(content: Any) -> str | None:
    """Most content is nothing, or blocks of text and thought, which need no walk."""
    if type(content) is not list:
        return "" if content is None else None
    said = []
    for block in content:
        kind = block.get("type") if type(block) is dict else None
        is_plain = kind == "text" or (kind == "thinking" and block.keys() <= _OF_A_THOUGHT)
        if not is_plain or type(part := block.get(kind)) is not str:
            return None
        said.append(part)
    return "\n".join(said)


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
