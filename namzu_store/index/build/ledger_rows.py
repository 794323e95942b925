"""The rows of turns, tool calls and model calls."""

from namzu_store.dialects.times import milliseconds
from namzu_store.format import costs
from namzu_store.format.ledger import Ledger, TurnState
from namzu_store.format.meter import ModelCall
from namzu_store.index.build.rows import CallRow, FactRow, Rows, TurnRow, UsageRow


def add(file: int, tenant_id: str | None, ledger: Ledger, rows: Rows) -> None:
    """Add those that changed."""
    turns = [_turn_row(file, turn) for turn in ledger.turns.values()]
    calls = [
        CallRow(
            file,
            c.at,
            c.number,
            c.turn,
            c.id,
            c.name,
            c.model,
            c.is_error,
            c.failed_at,
            c.duration_ms,
        )
        for c in ledger.calls.values()
    ]
    usage = [_usage_row(file, call) for call in ledger.meter.calls.values()]
    rows.turns += turns
    rows.calls += calls
    rows.usage += usage
    tools = {("tool", call.name) for call in calls}
    tools |= {("failed_tool", call.name) for call in calls if call.is_error}
    rows.facts += [FactRow(file, kind, name, "{}", tenant_id) for kind, name in tools if name]
    rows.recorded_totals += [(file, total) for total in ledger.meter.totals]
    recounted = ledger.recounted.values()
    times = [min(milliseconds(turn.started_at), turn.first_called_at) for turn in recounted]
    times += [min(call.at, call.failed_at or call.at) for call in calls]
    times += [call.at for call in usage]
    times += [min(total.at, total.since) for total in ledger.meter.totals]
    if times:
        rows.recounted[file] = min(min(times), rows.recounted.get(file, times[0]))


def _turn_row(file: int, turn: TurnState) -> TurnRow:
    spent = turn.spent
    return TurnRow(
        file=file,
        number=turn.number,
        id=turn.id,
        status=turn.status,
        model=turn.model,
        started_at=turn.started_at,
        ended_at=turn.ended_at,
        tokens=spent.tokens,
        cost=turn.cost,
        prompt_tokens=spent.prompt,
        completion_tokens=spent.completion,
        cached_tokens=spent.cached,
        tool_calls=turn.tool_calls,
        tool_errors=turn.tool_errors,
        at=milliseconds(turn.started_at),
        first_called=turn.first_called,
        inherited=turn.is_inherited,
        lacks_usage=turn.lacks_usage,
        branch=turn.branch,
        seq=turn.seq,
    )


def _part(part: int, whole: int) -> int:
    """A step of a running total can be negative, where a settlement corrects it."""
    return sorted((0, part, whole))[1]


def _usage_row(file: int, call: ModelCall) -> UsageRow:
    spent = call.spent
    unrecorded = _part(spent.unpriced, spent.tokens)
    return UsageRow(
        file,
        call.at,
        call.number,
        call.turn,
        call.model,
        spent.prompt,
        spent.completion,
        spent.tokens,
        spent.cached,
        spent.cache_write,
        spent.cache_write_1h and _part(spent.cache_write_1h, spent.cache_write),
        spent.reasoning and _part(spent.reasoning, spent.completion),
        costs.known(spent.dollars, unrecorded),
        unrecorded,
        call.is_sum,
    )
