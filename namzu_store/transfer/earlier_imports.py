"""Answers a source's questions about what was imported before."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property

from namzu_store.api.queries import Queries
from namzu_store.dialects import foreign
from namzu_store.engine import reading
from namzu_store.engine.scope import Scope
from namzu_store.format import records as r
from namzu_store.format.chain import START
from namzu_store.format.reducer import Reducer
from namzu_store.format.state import State
from namzu_store.index import originals
from namzu_store.model import ExternalRef
from namzu_store.transfer.recording import bookmarks


class StoredImports:
    """`EarlierImports`, from a home."""

    def __init__(self, scope: Scope, waiting_titles: Mapping[str, str] | None = None) -> None:
        self._scope, self._waiting_titles = scope, waiting_titles or {}

    def id_for(self, ref: ExternalRef) -> str:
        return self._scope.tenant.session_id(ref)

    @cached_property
    def _is_empty(self) -> bool:
        """In an empty home, a dry run must not make an index."""
        home = self._scope.home
        if home.index.database.exists() or (os.path.isdir(home.path) and os.listdir(home.path)):
            home.index.catch_up()
            return False
        return True

    def has(self, ref: ExternalRef) -> bool:
        if self._is_empty:
            return False
        found = Queries(self._scope).refs(ref.protocol, ref.external_id, kind=ref.kind)
        return ref.external_id in found

    def bookmark(self, ref: ExternalRef) -> bytes | None:
        place = self._scope.home.finder.locate(self.id_for(ref))
        saved = bookmarks.last_saved(place.path) if place else None
        return saved.source_state if saved else None

    def holders(
        self, protocol: str, calls: Collection[str], messages: Collection[str]
    ) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        if self._is_empty:
            return found
        rows = self._scope.home.query(
            lambda db: [*originals.holders(db, protocol, calls, messages)]
        )
        id_of = cache(lambda name: self.id_for(ExternalRef(protocol, name)))
        for key, session_id, name in sorted(rows):
            if session_id == id_of(name):  # or else it is another tenant's
                found.setdefault(key, []).append(name)
        return found

    def waiting_titles(self) -> Mapping[str, str]:
        return self._waiting_titles

    def cost_of(self, refs: Iterable[ExternalRef], calls: Collection[str]) -> dict[str, float]:
        finder, cost = self._scope.home.finder, defaultdict[str, float](float)
        for place in filter(None, (finder.locate(self.id_for(ref)) for ref in refs)):
            with reading.SessionLog(finder, place).opened() as log:
                for model, dollars in _recorded(log.records(intact=True), calls):
                    cost[model] += dollars
        return dict(cost)


def _recorded(records: Iterable[r.Record], calls: Collection[str]) -> Iterator[tuple[str, float]]:
    reducer, turns = Reducer(State()), set[int]()

    def noting_turns() -> Iterator[r.Record]:
        for record in records:
            if isinstance(record, r.Message) and (
                call := foreign.text(record.content, "source", "id")
            ):
                turns.update([reducer.state.totals.turns] if call in calls else [])
            yield record

    reducer.advance(noting_turns(), START)
    meter = reducer.ledger.meter
    turns.update(call.turn for call in meter.calls.values() if call.id in calls)
    for total in meter.totals:
        if total.turn in turns:
            yield from ((share.model or "", share.dollars) for share in total.shares)
    yield from (("", call.spent.dollars) for call in meter.calls.values() if call.turn in turns)
