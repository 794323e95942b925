"""Metadata and annotations as people read and type them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from namzu_store import values
from namzu_store.model import Annotation, Entry


def json_or_text(typed: str) -> Any:
    try:
        return values.loads(typed)
    except ValueError:
        return typed


def named_value(typed: str) -> tuple[str, Any]:
    """Of `NAME=VALUE`. A name alone has None."""
    name, has_value, value = typed.partition("=")
    return name, json_or_text(value) if has_value else None


def pairs(named: Iterable[tuple[str, Any]]) -> str:
    return ", ".join(
        f"{name}={value if isinstance(value, str) else values.dumps(value).decode()}"
        for name, value in named
    )


def of_session(annotations: Iterable[Annotation]) -> str:
    """Those that are about no one message."""
    return pairs((one.name, one.value) for one in annotations if one.message_id is None)


def annotated(entries: Iterable[Entry], annotations: Iterable[Annotation]) -> Iterator[Entry]:
    """With a notice after each message that has annotations."""
    by_message = defaultdict(list)
    for one in annotations:
        if one.message_id is not None:
            by_message[one.message_id].append((one.name, one.value))
    waiting: list[Entry] = []
    for entry in entries:
        if waiting and waiting[0].seq != entry.seq:
            yield waiting.pop()
        yield entry
        if named := by_message.pop(entry.message_id or "", None):
            said = f"Annotated: {pairs(named)}"
            waiting.append(Entry(entry.seq, entry.ts, "notice", said, abandoned=entry.abandoned))
    yield from waiting
