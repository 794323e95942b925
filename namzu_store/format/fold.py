"""The fold, which is what a conversation is now, and safe windows onto its end."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from namzu_store.dialects import text
from namzu_store.format import facts
from namzu_store.format.records import (
    Audit,
    Compaction,
    Message,
    MessageReplaced,
    Record,
    Spill,
    TurnFailed,
)
from namzu_store.model import Body

REWIND = "rewind"
BRANCH = "branch"
"""The strategy of a compaction that only leaves dead branches out of the context."""
TRIM = "trim"
"""The strategy of one by which a framework dropped messages."""

Source = Body | list[Body] | Spill | None
"""A body, a compaction's bodies, or where they were spilled. None: the record had no body."""


class Slot(NamedTuple):
    message_id: str | None
    seq: int
    source: Source


def source_of(record: Message | MessageReplaced) -> Body | Spill | None:
    return record.spill or record.content


def rewinds(record: Record) -> bool:
    """Whether the record says that the conversation went back to an earlier message."""
    if type(record) is Compaction:
        return record.strategy == REWIND
    return type(record) is Audit and record.action == facts.ACTION_PREFIX + REWIND


def withdraws(record: Record) -> bool:
    """Whether the record abandons a turn and takes that turn's messages out of the fold."""
    if type(record) is not TurnFailed or not record.failure or record.failure.code != "abandoned":
        return False
    details = record.failure.details
    return type(details) is dict and details.get("messagesWithdrawn") is True


def fold(records: Iterable[Record]) -> list[Slot]:
    summary: list[Slot] = []
    slots: dict[str, Slot] = {}
    replaced: dict[str, Source] = {}
    turn_of: dict[str, str | None] = {}
    for record in records:
        if type(record) is Message:
            if record.message_id not in slots:  # a repeat stays with the turn that first had it
                turn_of[record.message_id] = record.turn_id
            slots[record.message_id] = Slot(record.message_id, record.seq, source_of(record))
        elif type(record) is MessageReplaced:
            replaced[record.target_message_id] = source_of(record)
        elif type(record) is Compaction:
            summary = [Slot(None, record.seq, record.summary)]
            named = {*record.kept_message_ids, *record.pinned}
            end = record.replaces_seq_range[1]
            kept = {key: slot for key, slot in slots.items() if key in named}
            slots = kept | {key: slot for key, slot in slots.items() if slot.seq > end}
        elif type(record) is TurnFailed and withdraws(record):
            slots = {key: slot for key, slot in slots.items() if turn_of[key] != record.turn_id}
    return summary + [
        slot._replace(source=replaced[key]) if key in replaced else slot
        for key, slot in slots.items()
    ]


def window_start(bodies: Sequence[Body], size: int) -> int | None:
    """Where the longest safe window of at most `size` bodies starts.

    If every such window would part a call from its results, the shortest longer one is
    taken. None: no start among these bodies is safe.
    """
    unmatched: set[str] = set()
    best = None
    for start in range(len(bodies) - 1, -1, -1):
        if best is not None and len(bodies) - start > size:
            break
        body = bodies[start]
        if results := text.tool_results(body):
            unmatched.update(call_id for call_id, _, _ in results)
        if unmatched:
            unmatched.difference_update(call.id for call in text.tool_calls(body))
        if not unmatched and body.get("role") != "tool":
            best = start
    return best


def window(bodies: list[Body], size: int) -> list[Body]:
    start = window_start(bodies, size)
    if start is not None:
        return bodies[start:]
    # A result whose call is nowhere: the window can only avoid starting on it.
    recent = bodies[-size:]
    starts = (n for n, body in enumerate(recent) if body.get("role") != "tool")
    return recent[next(starts, len(recent)) :]


def pending_calls(bodies: Sequence[Body]) -> list[str]:
    """The unanswered calls of the last assistant message that has any."""
    answered: set[str] = set()
    for body in reversed(bodies):
        if calls := text.tool_calls(body):
            return [call.id for call in calls if call.id not in answered]
        answered.update(call_id for call_id, _, _ in text.tool_results(body))
    return []
