"""The running totals in `cost-state` lines, which take in sub-agents and what a fork inherited."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from namzu_store.dialects import foreign, times
from namzu_store.dialects.claude import Line
from namzu_store.transfer.importers.events import RunningCost

_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class Total(Struct, frozen=True):
    dollars: float = 0.0
    by_model: dict[str, float] = {}
    tokens: int = 0
    started_at: str = ""

    @staticmethod
    def of(line: Line) -> "Total | None":
        dollars = foreign.number(line.total_cost)
        usage = line.model_usage if isinstance(line.model_usage, dict) else {}
        by_model: dict[str, float] = {}
        for model, used in usage.items():  # its answers do not name a model's long context
            if isinstance(used, dict) and (name := foreign.name(model.removesuffix("[1m]"))):
                by_model[name] = by_model.get(name, 0) + (foreign.number(used.get("costUSD")) or 0)
        tokens = sum(foreign.count(used, kind) for used in usage.values() for kind in _TOKENS)
        started_at = times.when(line.start_time, "")
        return None if dollars is None else Total(dollars, by_model, tokens, started_at)


class Costs(Struct, frozen=True):
    last: Total | None = None
    own: Total = Total()
    """What the totals have added for this session."""
    since: str = ""
    """No total covers a call before this."""


def inherited(by_model: Mapping[str, float]) -> Costs:
    return Costs(Total(sum(by_model.values()), dict(by_model)))


def _before(costs: Costs, total: Total, unpaid: int) -> Total:
    """What the total went on from. A run that could not restore it began again at zero."""
    last = costs.last or Total()
    is_new_run = last.started_at and total.started_at != last.started_at
    began_again = is_new_run and 0 < total.tokens < last.tokens + unpaid
    return Total() if began_again or round(total.dollars - last.dollars, 10) < 0 else last


def leaves_calls_out(costs: Costs, total: Total, unpaid: int) -> bool:
    """Whether it has grown by fewer tokens than the session has used since the last one."""
    return bool(total.tokens) and total.tokens - _before(costs, total, unpaid).tokens < unpaid


def add(costs: Costs, total: Total, unpaid: int, turns: Sequence[tuple[str, int]]) -> Costs:
    """`turns` has the start and tokens of each since the last total, if that `leaves_calls_out`."""
    before, since = _before(costs, total, unpaid), max(costs.since, total.started_at)
    if leaves_calls_out(costs, total, unpaid):  # a run was killed, or was of an older release
        room, covered = total.tokens - before.tokens, ""
        for at, tokens in reversed(turns):
            if (room := room - tokens) < 0:
                break
            covered = at if tokens else covered
        since = max(since, covered)
    by_model = dict(costs.own.by_model)
    for model, dollars in total.by_model.items():
        by_model[model] = by_model.get(model, 0) + max(0, dollars - before.by_model.get(model, 0))
    dollars = round(costs.own.dollars + total.dollars - before.dollars, 10)
    return Costs(total, Total(dollars, by_model), since)


def skip(costs: Costs, total: Total, at: str) -> Costs:
    """For a total that is not the session's own, or is a guess. What follows it may count."""
    return replace(costs, last=total, since=times.from_milliseconds(times.milliseconds(at) + 1))


def event(costs: Costs) -> RunningCost:
    return RunningCost(costs.own.dollars, costs.own.by_model, costs.since or None)
