"""What one line of a log shows in a transcript. No state is carried from line to line, so a page
is the same wherever the reading began.

A message shows at the first line with its id, with its last body. A tool's event shows only if no
message has the same call or result: replacing the message must take the text out of both.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.engine.outline import END, Line, Outline, RewrittenError
from namzu_store.errors import DamagedDataError
from namzu_store.format import facts, fold, sdk
from namzu_store.format import records as r
from namzu_store.format.chain import Damage
from namzu_store.index import mentions, passages
from namzu_store.index.mentions import ANSWER, CALL, EXECUTION, FAILURE, MESSAGE, RESULT
from namzu_store.log import spills
from namzu_store.model import Body, Entry, EntryKind

R = TypeVar("R")
ToolEvent = r.ToolExecuting | r.ToolCompleted

_KIND_OF_ROLE = {"user": "prompt", "assistant": "answer", "tool": "tool_result"}
_REWOUND = "The conversation went back to an earlier message; what followed it is left behind."
_WITHDRAWN = "The turn was withdrawn, and the model no longer sees its messages"


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(part, dict) and "type" in part for part in value):
        return text.spoken({"content": value})[1]
    return "" if value is None else values.dumps(value).decode()


def entries_of(outline: Outline, line: Line) -> list[Entry]:
    seq, offset, record = line
    if isinstance(record, Damage):
        said = f"The log is damaged at line {seq}: {record.detail}."
        said = "The log is empty." if record.kind == "empty_log" else said
        return [Entry(seq, "", "damage", said, is_error=True)]
    if isinstance(record, r.Message):
        is_repeat = (outline.later(MESSAGE, record.message_id) or offset) < offset
    elif isinstance(record, ToolEvent):
        is_repeat = message_with(outline, record, offset) is not None
    elif isinstance(record, r.TurnCompleted):
        is_repeat = outline.earlier(ANSWER, record.turn_id or "", offset) is not None
    else:
        is_repeat = isinstance(record, r.MessageReplaced)
    return [] if is_repeat else own_entries(outline, seq, offset, record)


def own_entries(outline: Outline, seq: int, offset: int, record: r.Record) -> list[Entry]:
    """A record's entries, whether or not another line has the same."""
    try:
        if isinstance(record, r.Message):
            return list(_message_entries(outline, seq, offset, record, record.message_id))
        if isinstance(record, r.MessageReplaced):
            return list(_message_entries(outline, seq, offset, record, record.target_message_id))
        return list(_event_entries(outline.log.path, seq, record))
    except DamagedDataError as error:
        return [Entry(seq, record.ts, "damage", str(error), is_error=True)]


def read(outline: Outline, offset: int, shape: type[R]) -> R:
    record = outline.record_at(offset)
    if not isinstance(record, shape):
        raise RewrittenError
    return record


def is_replaced(outline: Outline, message_id: str) -> bool:
    return outline.earlier(mentions.REPLACEMENT, message_id) is not None


def _last_body(outline: Outline, message_id: str, offset: int) -> fold.Source:
    if at := outline.earlier(mentions.REPLACEMENT, message_id):
        return fold.source_of(read(outline, at, r.MessageReplaced))
    return fold.source_of(read(outline, outline.earlier(MESSAGE, message_id) or offset, r.Message))


def _is_between(outline: Outline, kinds: list[int], key: str, *ends: int) -> bool:
    return any((outline.later(kind, key, min(ends)) or END) < max(ends) for kind in kinds)


def may_repeat(outline: Outline, event: ToolEvent, message: r.Message) -> bool:
    """Whether the two say the same, or may have done before the message was replaced."""
    if is_replaced(outline, message.message_id):
        return True
    body, key = mentions.body_of(outline.log.path, message), event.tool_use_id
    if isinstance(event, r.ToolCompleted):
        said = text.words(event.result)
        return any(
            key == k and text.words(found) == said for k, found, _ in text.tool_results(body)
        )
    said = text.argument_words(event.input)
    return any(
        key == k and text.argument_words(found) == said for k, _, found in text.tool_calls(body)
    )


def message_with(outline: Outline, event: ToolEvent, offset: int) -> int | None:
    """The offset of the message that has an event's call or result, before or after it.

    Providers use a call's id again, so the id is not enough. Two of these must hold too: both are
    in one turn; no other use of the id lies between them; one `may_repeat` the other.
    """
    key = event.tool_use_id
    if isinstance(event, r.ToolExecuting):
        kind, sides, others = CALL, (outline.earlier, outline.later), [RESULT]
    else:
        kind, sides, others = RESULT, (outline.later, outline.earlier), [CALL, EXECUTION]
    for side in sides:
        if at := side(kind, key, offset):
            message = read(outline, at, r.Message)
            same_turn = message.turn_id == event.turn_id
            same_use = not _is_between(outline, others, key, at, offset)
            if (same_turn and same_use) or (
                (same_turn or same_use) and may_repeat(outline, event, message)
            ):
                return at
    return None


def _tool_name(outline: Outline, call_id: str, offset: int) -> str | None:
    called, executed = (outline.earlier(kind, call_id, offset) for kind in (CALL, EXECUTION))
    if executed and executed > (called or 0):
        return read(outline, executed, r.ToolExecuting).tool_name
    body = mentions.body_of(outline.log.path, read(outline, called, r.Message)) if called else {}
    return next((call.name for call in text.tool_calls(body) if call.id == call_id), None)


def _has_failed(outline: Outline, call_id: str, offset: int) -> bool:
    """Whether the event that the message at an offset stands for tells of an error."""
    near = (side(FAILURE, call_id, offset) for side in (outline.earlier, outline.later))
    return any(
        at and message_with(outline, read(outline, at, r.ToolCompleted), at) == offset
        for at in near
    )


def _message_entries(
    outline: Outline, seq: int, offset: int, record: r.Record, message_id: str
) -> Iterator[Entry]:
    """The first entry of a message carries its body."""
    is_context = isinstance(record, r.Message) and record.kind == "context"
    for body in spills.bodies(outline.log.path, seq, _last_body(outline, message_id, offset)):
        shown = sdk.without_item(body)
        for number, part in enumerate(_parts(outline, offset, shown, is_context)):
            yield Entry(
                seq, record.ts, **part, message_id=message_id, body=None if number else shown
            )


def _parts(outline: Outline, offset: int, body: Body, is_context: bool) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    results = text.tool_results(body)
    reasoning, said = text.displayed(body)
    kind = _KIND_OF_ROLE.get(str(body.get("role")), "system")
    if reasoning:
        parts.append({"kind": "reasoning", "text": reasoning})
    if said and not (results and kind == "tool_result"):
        parts.append({"kind": "system" if is_context else kind, "text": said})
    for call_id, result, is_error in results:
        failed = is_error or _has_failed(outline, call_id, offset)
        call = {"name": _tool_name(outline, call_id, offset), "call_id": call_id}
        parts.append({"kind": "tool_result", "text": _shown(result), "is_error": failed, **call})
    for call_id, name, arguments in text.tool_calls(body):
        call = {"name": name, "call_id": call_id}
        parts.append({"kind": "tool_call", "text": _shown(arguments), **call})
    if not parts:
        unread = text.one_line(", ".join(text.unread(body)), 200)
        parts.append({"kind": kind, "text": unread and f"[not readable as text: {unread}]"})
    return parts


def _event_entries(log: str, seq: int, record: r.Record) -> Iterator[Entry]:
    def entry(kind: EntryKind, said: str, **more: Any) -> Entry:
        return Entry(seq, record.ts, kind, said, **more)

    match record:
        case r.ToolExecuting(tool_use_id=key):
            spill = passages.spill_of(record)
            given = spills.read_json(log, seq, spill) if spill else record.input
            yield entry("tool_call", _shown(given), name=record.tool_name, call_id=key)
        case r.ToolCompleted(tool_use_id=key, tool_name=name, is_error=is_error):
            said = _shown(record.result)
            yield entry("tool_result", said, name=name, is_error=is_error, call_id=key)
        case r.Audit() if fold.rewinds(record):
            yield entry("compaction", _REWOUND, name=fold.REWIND)
        case r.Compaction() if record.strategy != fold.BRANCH:
            bodies = spills.bodies(log, seq, record.summary)
            said = "\n".join(text.displayed(body)[1] for body in bodies)
            name = fold.REWIND if fold.rewinds(record) else None
            yield entry("compaction", said or (_REWOUND if name else ""), name=name)
        case r.TurnCompleted() if record.result:
            spill = record.result_spill
            whole = spills.read(log, seq, spill) if spill else None
            yield entry("answer", whole.decode(errors="replace") if whole else record.result)
        case r.TurnFailed() if fold.withdraws(record):
            yield entry("notice", f"{_WITHDRAWN}: {record.error}")
        case r.TurnFailed():
            yield entry("notice", f"The turn failed: {record.error}", is_error=True)
        case r.TurnPaused():
            yield entry("notice", f"Paused: {record.reason}")
        case r.DecisionResolved(resolver=who):
            by = f" by {who.id or f'the {who.kind}'}" if who else ""
            verdict = _shown((record.decision or {}).get("action"))
            yield entry("notice", f"Decided{by}: {verdict}")
        case r.DecisionExpired():
            yield entry("notice", "The decision expired without an answer.")
        case r.TurnResuming():
            yield entry("notice", "Resumed.")
        case r.CheckpointWritten():
            yield entry("notice", f"Checkpoint {record.checkpoint_id}")
        case r.ChildSpawned():
            yield entry("child", record.description or "", name=record.child_session_id.lower())
        case r.Audit(fact=fact) if fact and record.action == f"{facts.ACTION_PREFIX}handoff":
            recipients = text.words(fact.get("recipients"), keys=True).split("\n")
            named = [line[4:] for line in recipients if line.startswith("id: ")]
            yield entry("notice", f"Handed off to {', '.join(named)}.")
