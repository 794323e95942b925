"""What earlier imports left in a log. Their records' ids are derived, and nobody else's are."""

from collections.abc import Iterator

from msgspec import Struct

from namzu_store.format import facts, ids
from namzu_store.format import records as r
from namzu_store.format.chain import START
from namzu_store.format.fold import BRANCH
from namzu_store.format.reducer import Reducer
from namzu_store.format.spend import NOTHING, Spend
from namzu_store.format.state import State
from namzu_store.log.reader import LogFile

REVISION = 2
"""Of the import's rules. Raise it to have sessions written anew from sources that are whole."""

_BYTES_AN_ID = 39


class Stored(Struct, array_like=True):
    """What an import needs to know in order to add only what is new."""

    revision: int = REVISION
    records: set[str] = set()
    calls: dict[str, Spend] = {}
    summed: set[str] = set()
    """The records of messages whose calls are in sums, as the first revision wrote them."""
    dollars: float = 0.0
    title: str | None = None
    is_named: bool = False
    branch: str | None = None
    has_turns: bool = False
    ends_on_start: bool = False
    open_turn_spent: Spend = NOTHING
    completed_at: str = ""
    """When the last turn ended, if it ended well."""


def is_ours(record: r.Record) -> bool:
    return ids.is_uuid(record.id) and ids.is_derived(record.id)


class Survey:
    """One pass over a log. A new session's has none.

    Attributes:
        messages: The last record and time of each imported message, by the message's id.
        context: Whether each message of the fold was imported, by its id.
        left_out: The messages that a compaction for dead branches took out.
        outdated_bytes: Of such compactions that a later one has replaced.
        additions: Where the user's records are that can be moved to another log as they are.
        is_replaceable: Whether all else came from imports.
    """

    def __init__(self, log: LogFile | None = None) -> None:
        self.stored, self.state = Stored(), State()
        self.messages: dict[str, tuple[str, str]] = {}
        self.context: dict[str, bool] = {}
        self.left_out: set[str] = set()
        self.outdated_bytes = 0
        self.additions: list[int] = []
        self.is_replaceable = True
        self._last_branch_bytes = 0
        if log:
            self._read(log)

    def _read(self, log: LogFile) -> None:
        stored, state, reducer = self.stored, self.state, Reducer(self.state)
        reducer.advance(self._records(log), START)
        meter = reducer.ledger.meter
        for call in meter.calls.values():
            if call.id:
                stored.calls[call.id] = stored.calls.get(call.id, NOTHING).plus(call.spent)
        stored.dollars = sum(share.dollars for total in meter.totals for share in total.shares)
        stored.revision, stored.branch = state.traits.imported, state.traits.branch
        if turn := state.totals.last:
            stored.open_turn_spent = turn.spent.beyond(turn.earlier)
            stored.completed_at = (turn.status == "completed" and turn.ended_at) or ""

    def _records(self, log: LogFile) -> Iterator[r.Record]:
        for batch in log.batches():
            if batch.damage:
                raise log.first_damage()
            for record, offset in zip(batch.records, batch.offsets, strict=True):
                if isinstance(record, r.Message):
                    self.context[record.message_id] = is_ours(record)
                elif isinstance(record, r.Compaction):
                    self._compaction(record)
                if is_ours(record):
                    self._ours(record)
                else:
                    self._theirs(record, offset)
                yield record

    def _compaction(self, record: r.Compaction) -> None:
        self.compact(record.kept_message_ids, for_branches=record.strategy == BRANCH)
        if record.strategy == BRANCH:
            self.outdated_bytes += self._last_branch_bytes
            self._last_branch_bytes = _BYTES_AN_ID * len(record.kept_message_ids)

    def compact(self, keep: list[str], *, for_branches: bool) -> None:
        before = self.context
        self.context = {key: before[key] for key in keep if key in before}
        if for_branches:
            self.left_out |= before.keys() - self.context.keys()

    def _ours(self, record: r.Record) -> None:
        stored = self.stored
        stored.records.add(record.id)
        stored.ends_on_start = isinstance(record, r.TurnStarted)
        stored.has_turns |= stored.ends_on_start
        if isinstance(record, r.Message):
            self.messages[record.message_id] = record.id, record.ts
            if not self.state.traits.imported:
                stored.summed.add(record.id)
        elif isinstance(record, r.SessionUpdated) and record.title is not None:
            stored.title = record.title
        elif isinstance(record, r.CheckpointWritten):  # its file holds the hash of a line
            self.is_replaceable = False

    def _theirs(self, record: r.Record, offset: int) -> None:
        is_opening = record.seq == 1 or (record.seq <= 3 and record.ts == self.state.created_at)
        if is_opening or isinstance(record, r.LogRepaired):
            return
        if isinstance(record, r.SessionUpdated):
            self.stored.is_named |= record.title is not None
        is_usage = isinstance(record, r.Audit) and record.action == f"{facts.ACTION_PREFIX}usage"
        if isinstance(record, r.SessionUpdated | r.Audit) and not (record.turn_id or is_usage):
            self.additions.append(offset)
        else:
            self.is_replaceable = False
