"""A session's turns and tool calls, and their totals, kept up one record at a time."""

from msgspec import Struct

from namzu_store.format import spend
from namzu_store.format.records import Record, TurnCompleted, TurnFailed, TurnStarted
from namzu_store.format.spend import NOTHING, Spend

# Calls are remembered so that the several records of one call make one row.
_REMEMBERED_CALLS = 256
_REMEMBERED_OPEN_CALLS = 4096


class TurnState(Struct, array_like=True, gc=False):
    """A turn, with any continuations of it: `part_id` is the latest, `earlier` their spend."""

    number: int
    id: str
    part_id: str | None
    model: str | None
    started_at: str
    gen: int
    status: str = "open"
    ended_at: str | None = None
    spent: Spend = NOTHING
    earlier: Spend = NOTHING
    tool_calls: int = 0
    tool_errors: int = 0


class CallState(Struct, array_like=True, gc=False):
    number: int
    turn: int | None
    id: str
    name: str | None
    is_error: bool | None = None
    duration_ms: float | None = None


class Totals(Struct, array_like=True):
    """All that is needed to go on from here; it does not grow with the log."""

    turns: int = 0
    failed_turns: int = 0
    tool_calls: int = 0
    before_last: Spend = NOTHING
    last: TurnState | None = None
    continuing: bool = False
    calls: dict[str, CallState] = {}

    @property
    def spent(self) -> Spend:
        return self.before_last.plus(self.last.spent) if self.last else NOTHING


class Ledger:
    """Moves `totals`, and collects the turns and calls that changed."""

    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self.turns: dict[int, TurnState] = {}
        self.calls: dict[int, CallState] = {}

    def active(self, record: Record) -> TurnState | None:
        """The open turn that a record belongs to, marked as changed."""
        turn = self.totals.last
        if turn is None or turn.part_id != record.turn_id or turn.ended_at:
            return None
        self.turns[turn.number] = turn
        return turn

    def start(self, record: TurnStarted) -> TurnState:
        totals, turn = self.totals, self.totals.last
        model = record.config.model if record.config else None
        if turn and totals.continuing:
            totals.failed_turns -= turn.status == "failed"
            turn.part_id, turn.gen, turn.earlier = record.turn_id, record.gen, turn.spent
            turn.status, turn.ended_at = "open", None
            if model and turn.model in (None, "unknown"):
                turn.model = model
        else:
            totals.before_last = totals.spent
            totals.turns += 1
            totals.calls = {}
            turn_id = record.turn_id or record.id
            turn = TurnState(totals.turns, turn_id, record.turn_id, model, record.ts, record.gen)
        totals.last = self.turns[turn.number] = turn
        totals.continuing = False
        return turn

    def spend(self, turn: TurnState, running_total: Spend) -> None:
        if turn.earlier.tokens or turn.earlier.dollars:
            running_total = turn.earlier.plus(running_total).priced_as_one()
        turn.spent = running_total

    def add_late(self, more: Spend) -> None:
        """Usage that was reported after its turn had closed. Its price covers the whole turn."""
        if turn := self.totals.last:
            turn.spent = turn.spent.plus(more).priced_as_one()
            self.turns[turn.number] = turn

    def close(self, record: TurnCompleted | TurnFailed) -> None:
        turn = self.active(record)
        if turn is None:
            return
        settlement, cut_short = record.settlement, False
        if isinstance(record, TurnFailed):
            turn.status = "failed"
            self.totals.failed_turns += 1
            cut_short = bool(record.failure and record.failure.code in ("interrupted", "abandoned"))
        else:
            cancelled = settlement and settlement.status == "cancelled"
            turn.status = "cancelled" if cancelled else "completed"
        if settlement and settlement.usage and not cut_short:
            self.spend(turn, spend.recorded(settlement.usage, settlement.cost))
        turn.ended_at = record.ts
        self._forget_finished_calls()

    def _forget_finished_calls(self) -> None:
        calls = self.totals.calls
        self.totals.calls = {key: call for key, call in calls.items() if call.is_error is None}

    def call(self, call_id: str, name: str | None) -> CallState:
        totals, turn = self.totals, self.totals.last
        call = totals.calls.get(call_id)
        if call is None:
            if totals.tool_calls % _REMEMBERED_CALLS == 0:
                self._trim_calls()
            totals.tool_calls += 1
            call = CallState(totals.tool_calls, turn.number if turn else None, call_id, name)
            totals.calls[call_id] = call
            if turn:
                turn.tool_calls += 1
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

    def finish(self, call: CallState, is_error: bool) -> None:
        if turn := self.totals.last:
            turn.tool_errors += is_error - bool(call.is_error)
            self.turns[turn.number] = turn
        call.is_error = is_error
        self.calls[call.number] = call
