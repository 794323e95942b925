"""A session's turns and calls, and their totals, kept up one record at a time."""

import sys

from msgspec import Struct, field

from namzu_store.dialects.times import milliseconds
from namzu_store.format import costs, ids
from namzu_store.format.meter import Meter, ModelCall, Reading
from namzu_store.format.records import Record, TurnCompleted, TurnFailed, TurnStarted, UsageNote
from namzu_store.format.spend import NOTHING, Spend

# Calls are remembered so that the several records of one call make one row.
_REMEMBERED_CALLS = 256
_REMEMBERED_OPEN_CALLS = 4096
_NO_NOTE = UsageNote()


class TurnState(Struct, array_like=True, gc=False):
    """A turn, with any continuations of it: `part_id` is the latest, `earlier` their spend."""

    number: int
    id: str
    part_id: str | None
    model: str | None
    started_at: str
    gen: int
    seq: int
    is_inherited: bool
    branch: str | None
    status: str = "open"
    ended_at: str | None = None
    spent: Spend = NOTHING
    earlier: Spend = NOTHING
    tool_calls: int = 0
    tool_errors: int = 0
    has_answer: bool = False
    has_usage: bool = False
    first_called: str | None = None
    last_called: str | None = None
    """The models of its first and last calls, where they are not `model`."""
    first_called_at: int = sys.maxsize
    """The earliest time of its model and tool calls, which may lie before its start."""

    @property
    def is_imported(self) -> bool:
        return ids.is_uuid(self.id) and ids.is_derived(self.id)

    @property
    def lacks_usage(self) -> bool:
        return self.has_answer and not (self.has_usage or self.is_inherited)

    @property
    def unpriced(self) -> int:
        """An imported answer surely cost something. A program's own may only not have said so."""
        return self.spent.unpriced or int(self.lacks_usage and self.is_imported)

    @property
    def cost(self) -> float | None:
        return costs.known(self.spent.dollars, self.unpriced)


class CallState(Struct, array_like=True, gc=False):
    """A tool call. `model` asked for it, and is None for the first model of its turn."""

    number: int
    turn: int | None
    id: str
    name: str | None
    at: int
    model: str | None
    is_error: bool | None = None
    failed_at: int | None = None
    duration_ms: float | None = None


class Totals(Struct, array_like=True):
    """All that is needed to go on from here; it does not grow with the log."""

    turns: int = 0
    failed_turns: int = 0
    tool_calls: int = 0
    before_last: Spend = NOTHING
    lacking_before_last: int = 0
    last: TurnState | None = None
    continuing: bool = False
    inheriting: bool = False
    calls: dict[str, CallState] = {}
    reading: Reading = field(default_factory=Reading)
    repeating: bool = False
    """The messages of this part of the turn were counted before."""

    @property
    def spent(self) -> Spend:
        last = self.last
        return (
            self.before_last.plus(last.spent._replace(unpriced=last.unpriced)) if last else NOTHING
        )

    @property
    def turns_without_usage(self) -> int:
        return self.lacking_before_last + bool(self.last and self.last.lacks_usage)


class Ledger:
    """Moves `totals`, and collects the turns and calls that changed.

    `recounted` are the turns that now count otherwise in statistics.
    """

    def __init__(self, totals: Totals) -> None:
        self.totals, self.meter = totals, Meter(totals.reading)
        self.turns: dict[int, TurnState] = {}
        self.recounted: dict[int, TurnState] = {}
        self.calls: dict[int, CallState] = {}
        self.models: dict[str, None] = {}

    def active(self, record: Record) -> TurnState | None:
        """The open turn that a record belongs to, marked as changed."""
        turn = self.totals.last
        if turn is None or turn.part_id != record.turn_id or turn.ended_at:
            return None
        self.turns[turn.number] = turn
        return turn

    def _recount(self, turn: TurnState) -> None:
        self.turns[turn.number] = self.recounted[turn.number] = turn

    def start(self, record: TurnStarted, branch: str | None) -> None:
        totals, turn = self.totals, self.totals.last
        model = record.config.model if record.config else None
        if turn and totals.continuing:
            totals.failed_turns -= turn.status == "failed"
            turn.part_id, turn.gen, turn.earlier = record.turn_id, record.gen, turn.spent
            turn.status, turn.ended_at = "open", None
            self.turns[turn.number] = turn
            self._name_model(turn, model)
        else:
            totals.before_last, totals.lacking_before_last = (
                totals.spent,
                totals.turns_without_usage,
            )
            totals.turns += 1
            totals.calls = {}
            began = record.turn_id or record.id, record.turn_id, model, record.ts, record.gen
            turn = TurnState(totals.turns, *began, record.seq, totals.inheriting, branch)
            totals.last = turn
            self._recount(turn)
            if totals.reading.pays_from is not None:
                self.meter.goes_on(milliseconds(record.ts))
        if turn.model:
            self.models[turn.model] = None
        totals.continuing = totals.inheriting = False

    def _name_model(self, turn: TurnState, model: str | None) -> None:
        """A turn that began without knowing its model takes the first that is named."""
        if model and model != turn.model and turn.model in (None, "unknown"):
            turn.model = model
            self._recount(turn)

    def answered(self) -> None:
        if (turn := self.totals.last) and not turn.has_answer:
            turn.has_answer = True
            self._recount(turn)

    def move_to(self, branch: str | None) -> None:
        if (turn := self.totals.last) and not turn.ended_at:
            turn.branch = branch
            self._recount(turn)

    def spend(self, turn: TurnState, running: Spend, ts: str, note: UsageNote | None) -> None:
        """`running` is all that the turn's latest part has used."""
        before = turn.spent
        turn.spent = running if turn.earlier == NOTHING else turn.earlier.plus(running)
        self._step(turn, turn.spent.minus(before), ts, note or _NO_NOTE)

    def add_late(self, more: Spend, ts: str, note: UsageNote | None) -> None:
        """Usage that was reported after its turn had closed or paused."""
        if turn := self.totals.last:
            turn.spent = turn.spent.plus(more)
            if not turn.ended_at:  # it is paused, and its running total will not have this
                turn.earlier = turn.earlier.plus(more)
            self.turns[turn.number] = turn
            self._step(turn, more, ts, note or _NO_NOTE)

    def _step(self, turn: TurnState, step: Spend, ts: str, note: UsageNote) -> None:
        at, dollars = milliseconds(note.at or ts), round(step.dollars, 10)
        turn.first_called_at = min(at, turn.first_called_at)
        # The format's way to price calls afterwards is to lower the count of unpriced tokens.
        is_total = note.kind == "total" or (dollars > 0 and step.unpriced < 0 <= step.tokens)
        if is_total:
            step = step._replace(dollars=0.0, unpriced=step.tokens)
        if note.kind == "call" or step.tokens or dollars:
            self._called(turn, note.model)
        if step.tokens or (dollars and not is_total):
            model = note.model or turn.model
            self.meter.add(ModelCall(0, at, turn.number, model, step, note.id, note.kind != "call"))
        if is_total:
            covers_all = note.kind == "total"
            since = milliseconds(note.since or "" if covers_all else turn.started_at)
            shares = note.shares.items() if note.shares else [(None, dollars)]
            self.meter.add_total(at, turn.number, since, shares, with_children=covers_all)

    def _called(self, turn: TurnState, model: str | None) -> None:
        if not turn.has_usage:
            self._name_model(turn, model)
            turn.first_called = turn.last_called = model if model != turn.model else None
            turn.has_usage = True
            self._recount(turn)
        elif (model or turn.model) != (turn.last_called or turn.model):
            turn.last_called = model
            for call in self.totals.calls.values():  # usage often follows the answer it is for
                if call.is_error is None:
                    call.model, self.calls[call.number] = model or turn.model, call
        if model:
            self.models[model] = None

    def close(self, record: TurnCompleted | TurnFailed) -> TurnState | None:
        """Returns the turn if its usage is that of the record's settlement."""
        turn = self.active(record)
        if turn is None:
            return None
        settlement, cut_short = record.settlement, False
        if isinstance(record, TurnFailed):
            turn.status = "failed"
            self.totals.failed_turns += 1
            cut_short = bool(record.failure and record.failure.code in ("interrupted", "abandoned"))
        else:
            cancelled = settlement and settlement.status == "cancelled"
            turn.status = "cancelled" if cancelled else "completed"
        turn.ended_at, self.totals.repeating = record.ts, False
        self._forget_finished_calls()
        return None if cut_short else turn

    def inherit(self, turn: TurnState) -> None:
        turn.is_inherited = True
        self._recount(turn)

    def _forget_finished_calls(self) -> None:
        calls = self.totals.calls
        self.totals.calls = {key: call for key, call in calls.items() if call.is_error is None}

    def call(self, call_id: str, name: str | None, ts: str) -> CallState:
        totals, turn = self.totals, self.totals.last
        call = totals.calls.get(call_id)
        if call is None:
            if totals.tool_calls % _REMEMBERED_CALLS == 0:
                self._trim_calls()
            totals.tool_calls += 1
            call = CallState(totals.tool_calls, None, call_id, name, milliseconds(ts), None)
            totals.calls[call_id] = call
            if turn:
                call.turn = turn.number
                if turn.last_called != turn.first_called:
                    call.model = turn.last_called or turn.model
                turn.tool_calls += 1
                turn.first_called_at = min(call.at, turn.first_called_at)
                self.turns[turn.number] = turn
        call.name = name or call.name
        self.calls[call.number] = call
        return call

    def _trim_calls(self) -> None:
        newest = self.totals.tool_calls
        self.totals.calls = {
            key: call
            for key, call in self.totals.calls.items()
            if newest - call.number
            < (_REMEMBERED_OPEN_CALLS if call.is_error is None else _REMEMBERED_CALLS)
        }

    def finish(self, call: CallState, is_error: bool, ts: str) -> None:
        if turn := self.totals.last:
            turn.tool_errors += is_error - bool(call.is_error)
            self.turns[turn.number] = turn
        call.is_error, call.failed_at = is_error, milliseconds(ts) if is_error else None
        self.calls[call.number] = call
