"""Which lines of a log name a message, a tool call or a turn.

With these, a page of a transcript finds what bears on it without reading the rest of the log.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import apsw

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.errors import DamagedDataError
from namzu_store.format import fold
from namzu_store.format import records as r
from namzu_store.index import passages
from namzu_store.log import spills
from namzu_store.model import Body

READ_WHOLE_UP_TO = 128 << 10
"""So much of a log is read sooner than the index is asked, so a shorter one has no mentions."""

MESSAGE = 0
"""A message, by its id."""
REPLACEMENT = 1
"""A `message_replaced`, by its target's id."""
CALL = 2
"""A message that makes a tool call, by the call's id, as are the next three."""
EXECUTION = 3
"""A `tool_executing`, unless it only repeats the call that a message has just made."""
RESULT = 4
"""A message with a tool's result."""
FAILURE = 5
"""A `tool_completed` that tells of an error."""
ANSWER = 6
"""An assistant's message, by its turn's id. Only the last of a turn is sure to be there."""
RETREAT = 7
"""A rewind, or the withdrawal of a turn. It has no id."""

Mention = tuple[int, str, int]
"""A kind, an id, and the line's offset."""

_MAY_RETREAT = (r.Audit, r.Compaction, r.TurnFailed)

# `_passages` has a row for each of these already, so `_mentions` has none.
_AMONG_PASSAGES = {
    MESSAGE: f"kind IN {passages.MESSAGES}",
    REPLACEMENT: f"kind = {passages.REPLACEMENT}",
}


def body_of(log: str, record: r.Message) -> Body:
    """Only the line's preview, if its spill is damaged. Whoever shows it reports that."""
    if record.spill:
        with suppress(DamagedDataError):
            return next(iter(spills.bodies(log, record.seq, record.spill)), {})
    return record.content or {}


def of_messages(lines: Iterable[tuple[r.Record, int]]) -> list[Mention]:
    found = []
    for record, offset in lines:
        if type(record) is r.Message:
            found.append((MESSAGE, record.message_id, offset))
        elif type(record) is r.MessageReplaced:
            found.append((REPLACEMENT, record.target_message_id, offset))
    return found


def of_calls_and_turns(
    log: str, lines: Iterable[tuple[r.Record, int]], parsed: dict[int, list[text.ToolCall]]
) -> list[Mention]:
    """`parsed` has the calls of the messages that were looked at already, by seq."""
    found: list[Mention] = []
    announced: dict[str, str | None] = {}
    answers: dict[str, int] = {}
    for record, offset in lines:
        if type(record) is r.Message:
            body = body_of(log, record) if record.spill else record.content or {}
            if body.get("role") == "assistant":
                answers[record.turn_id or ""] = offset
            for call_id, _, _ in text.tool_results(body):
                announced.pop(call_id, None)
                found.append((RESULT, call_id, offset))
            calls = None if record.spill else parsed.get(record.seq)
            for call_id, name, _ in text.tool_calls(body) if calls is None else calls:
                announced[call_id] = name
                found.append((CALL, call_id, offset))
        elif type(record) is r.ToolExecuting:
            if announced.pop(record.tool_use_id, "") != record.tool_name:
                found.append((EXECUTION, record.tool_use_id, offset))
        elif type(record) is r.ToolCompleted:
            announced.pop(record.tool_use_id, None)
            if record.is_error:
                found.append((FAILURE, record.tool_use_id, offset))
        elif type(record) in _MAY_RETREAT and (fold.rewinds(record) or fold.withdraws(record)):
            found.append((RETREAT, "", offset))
    return found + [(ANSWER, turn_id, offset) for turn_id, offset in answers.items()]


class Stored(NamedTuple):
    """The mentions that the index has of one log."""

    db: apsw.Connection
    file: int

    def nearest(self, kind: int, key: str, low: int, high: int, *, last: bool) -> int | None:
        """The first or last offset strictly between two."""
        order = "DESC" if last else "ASC"
        if kind in _AMONG_PASSAGES:
            rows, order = f"_passages WHERE {_AMONG_PASSAGES[kind]} AND owner = ?", f"id {order}"
        else:
            rows, order = f"_mentions WHERE kind = {kind} AND key = ?", f"offset {order}"
        found: int | None = self.db.execute(
            f"""SELECT offset FROM {rows} AND file = ? AND offset > ? AND offset < ?
                ORDER BY {order} LIMIT 1""",
            (passages.owner_of(values.scrub(key)), self.file, low, high),
        ).get
        return found
