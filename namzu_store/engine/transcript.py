"""A session as a person reads it: with what compaction removed, without what was replaced."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.engine import following, reading
from namzu_store.errors import DamagedDataError
from namzu_store.format import facts, fold
from namzu_store.format import records as r
from namzu_store.format.chain import START, Damage
from namzu_store.log import spills
from namzu_store.model import Body, Entry, EntryKind

_KIND_OF_ROLE = {"user": "prompt", "assistant": "answer", "tool": "tool_result"}
_REWOUND = "The conversation went back to an earlier message; what followed it is left behind."
_WITHDRAWN = "The turn was withdrawn, and the model no longer sees its messages"


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(part, dict) and "type" in part for part in value):
        return text.spoken({"content": value})[1]
    return "" if value is None else values.dumps(value).decode()


class _EntryBuilder:
    """`look_ahead` learns what later records change, and `build` then gives the entries."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._seen: set[str] = set()
        self._shown_ids: set[str] = set()
        self._repeated: dict[str, fold.Source] = {}
        self._replaced: dict[str, fold.Source] = {}
        self._results: dict[str, r.ToolCompleted] = {}
        self._repeated_results: set[int] = set()
        self._shown_results: dict[str, str] = {}
        self._errors: set[int] = set()
        self._names: dict[str, str | None] = {}
        self._announced: set[str] = set()
        self._answered = False

    def look_ahead(self, records: Iterable[r.Record | Damage]) -> None:
        for record in records:
            if isinstance(record, r.MessageReplaced):
                self._replaced[record.target_message_id] = fold.source_of(record)
            elif isinstance(record, r.ToolCompleted):
                self._results[record.tool_use_id] = record
            elif isinstance(record, r.Message):
                if record.message_id in self._seen:
                    self._repeated[record.message_id] = fold.source_of(record)
                self._seen.add(record.message_id)
                for call_id, _, _ in text.tool_results(record.content or {}):
                    if event := self._results.pop(call_id, None):
                        self._repeated_results.add(event.seq)
                        if event.is_error:
                            self._errors.add(record.seq)

    def build(self, records: Iterable[r.Record | Damage]) -> Iterator[Entry]:
        for record in records:
            if isinstance(record, Damage):
                said = f"The log is damaged at line {record.seq}: {record.detail}."
                yield Entry(record.seq, "", "damage", said, is_error=True)
                continue
            try:
                yield from self._entries(record)
            except DamagedDataError as error:
                yield Entry(record.seq, record.ts, "damage", str(error), is_error=True)

    def _entries(self, record: r.Record) -> Iterator[Entry]:
        def entry(kind: EntryKind, said: str, **more: Any) -> Entry:
            return Entry(record.seq, record.ts, kind, said, **more)

        match record:
            case r.Message(message_id=key) if key not in self._shown_ids:
                self._shown_ids.add(key)
                self._announced.update(call.id for call in text.tool_calls(record.content or {}))
                source = self._replaced.get(key, self._repeated.get(key, fold.source_of(record)))
                for body in spills.bodies(self.path, record.seq, source):
                    yield from self._message(record, body)
            case r.ToolExecuting(tool_use_id=key):
                self._names[key] = record.tool_name
                if key not in self._announced:
                    spill = spills.reference_in(record.input, "$spilledInput")
                    given = (
                        spills.read_json(self.path, record.seq, spill) if spill else record.input
                    )
                    yield entry("tool_call", _shown(given), name=record.tool_name, call_id=key)
            case r.ToolCompleted(tool_use_id=key) if record.seq not in self._repeated_results:
                said = self._shown_results[key] = _shown(record.result)
                name, is_error = record.tool_name, record.is_error
                yield entry("tool_result", said, name=name, is_error=is_error, call_id=key)
            case r.Audit() if record.action == f"{facts.ACTION_PREFIX}rewind":
                yield entry("compaction", _REWOUND)
            case r.Compaction() if record.strategy != fold.BRANCH:
                bodies = spills.bodies(self.path, record.seq, record.summary)
                said = "\n".join(text.displayed(body)[1] for body in bodies)
                yield entry("compaction", said or (_REWOUND if record.strategy == "rewind" else ""))
            case r.TurnStarted():
                self._answered, self._announced = False, set()
            case r.TurnCompleted() if record.result and not self._answered:
                spill = record.result_spill
                whole = spills.read(self.path, record.seq, spill) if spill else None
                yield entry("answer", whole.decode(errors="replace") if whole else record.result)
            case r.TurnFailed() if fold.withdraws(record):
                yield entry("notice", f"{_WITHDRAWN}: {record.error}")
            case r.TurnFailed():
                yield entry("notice", f"The turn failed: {record.error}", is_error=True)
            case r.TurnPaused():
                yield entry("notice", f"Paused: {record.reason}")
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

    def _message(self, record: r.Message, body: Body) -> Iterator[Entry]:
        """The first entry of a message carries its body."""
        parts: list[dict[str, Any]] = []
        results = text.tool_results(body)
        reasoning, said = text.displayed(body)
        kind = _KIND_OF_ROLE.get(str(body.get("role")), "system")
        self._answered |= kind == "answer"
        if reasoning:
            parts.append({"kind": "reasoning", "text": reasoning})
        if said and not (results and kind == "tool_result"):
            parts.append({"kind": "system" if record.kind == "context" else kind, "text": said})
        for call_id, result, is_error in results:
            if self._shown_results.pop(call_id, None) != (shown := _shown(result)):
                failed = is_error or record.seq in self._errors
                call = {"name": self._names.get(call_id), "call_id": call_id, "is_error": failed}
                parts.append({"kind": "tool_result", "text": shown, **call})
        for call_id, name, arguments in text.tool_calls(body):
            self._names[call_id] = name
            shown = _shown(arguments)
            parts.append({"kind": "tool_call", "text": shown, "name": name, "call_id": call_id})
        for number, part in enumerate(parts or ([] if results else [{"kind": kind, "text": ""}])):
            whole = None if number else body
            yield Entry(record.seq, record.ts, **part, message_id=record.message_id, body=whole)


def entries(
    session: reading.SessionLog, *, follow: bool, is_closed: Callable[[], bool]
) -> Iterator[Entry]:
    with session.opened() as log:
        builder = _EntryBuilder(log.path)
        if not log.stamp.size:
            yield Entry(1, "", "damage", "The log is empty.", is_error=True)
        builder.look_ahead(log.salvage())
        yield from builder.build(log.salvage())
        head = next((head for _, head in log.backwards()), START) if follow else None
    if head is not None:
        for log, batch in following.arriving(session, head, None, is_closed):
            builder.path = log.path
            builder.look_ahead(batch.records)
            yield from builder.build(batch.records)
