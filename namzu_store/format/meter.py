"""A session's model calls, from the steps of its running totals. Times are epoch milliseconds."""

from collections.abc import Iterable

from msgspec import Struct

from namzu_store.format.spend import Spend


class ModelCall(Struct, array_like=True, gc=False):
    """`is_sum`: it stands for several calls, so its size says nothing of their context."""

    number: int
    at: int
    turn: int
    model: str | None
    spent: Spend
    id: str | None = None
    is_sum: bool = False


class Share(Struct, array_like=True, gc=False):
    """One model's part of a recorded total. `number` is its own, should it match no call."""

    number: int
    model: str | None
    dollars: float


class RecordedTotal(Struct, array_like=True, gc=False):
    """Dollars that were recorded for the calls from `since` on, up to the number `through`."""

    at: int
    turn: int
    since: int
    through: int
    shares: list[Share]


class Reading(Struct, array_like=True, gc=False):
    """All that is needed to go on from here."""

    calls: int = 0
    growing: ModelCall | None = None
    """The last call, if it has an id by which more of it can arrive."""
    unpaid_since: int | None = None
    pays_from: int | None = None
    pays_until: int | None = None
    """Recorded totals cover what sub-agents did between these times. None is no end."""


class Meter:
    """Moves `reading`, and collects the calls that changed and the totals."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.calls: dict[int, ModelCall] = {}
        self.totals: list[RecordedTotal] = []

    def add(self, call: ModelCall) -> None:
        """Gives the call its number."""
        reading, last = self.reading, self.reading.growing
        if last and last.id == call.id:
            last.spent, call = last.spent.plus(call.spent), last
        else:
            call.number = reading.calls = reading.calls + 1
            reading.growing = call if call.id else None
        self.calls[call.number] = call
        if reading.unpaid_since is None or call.at < reading.unpaid_since:
            reading.unpaid_since = call.at

    def goes_on(self, at: int) -> None:
        """A total is written when a run ends, so it covers sub-agents until the next begins."""
        if self.reading.pays_from is not None and self.reading.pays_until is None:
            self.reading.pays_until = at

    def add_total(
        self,
        at: int,
        turn: int,
        since: int,
        shares: Iterable[tuple[str | None, float]],
        *,
        with_children: bool,
    ) -> None:
        reading = self.reading
        first = max(since, at if reading.unpaid_since is None else reading.unpaid_since)
        parts = [Share(reading.calls + n, *share) for n, share in enumerate(shares, 1)]
        self.totals.append(RecordedTotal(at, turn, first, reading.calls, parts))
        reading.calls += len(parts)
        reading.growing = reading.unpaid_since = None
        if with_children:
            reading.pays_from = since if reading.pays_from is None else reading.pays_from
            reading.pays_until = None
