"""Answers a source's questions about what was imported before."""

import os
from collections.abc import Iterable
from functools import cached_property

from namzu_store.api.queries import Queries
from namzu_store.dialects import foreign
from namzu_store.engine import reading
from namzu_store.engine.scope import Scope
from namzu_store.format import records as r
from namzu_store.model import ExternalRef, RefKind
from namzu_store.transfer.importers.source import PaidTurn


class StoredImports:
    """`EarlierImports`, from a home."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def id_for(self, ref: ExternalRef) -> str:
        return self._scope.tenant.session_id(ref)

    @cached_property
    def _queries(self) -> Queries | None:
        """None for an empty home, in which a dry run must not make an index."""
        home = self._scope.home
        if not (
            home.index.database.exists() or (os.path.isdir(home.path) and os.listdir(home.path))
        ):
            return None
        queries = Queries(self._scope)
        queries.refresh()
        return queries

    def ids_with(self, protocol: str, prefix: str, kind: RefKind) -> set[str]:
        refs = self._queries.refs(protocol, prefix, kind=kind) if self._queries else {}
        return set(refs.values())

    def paid_calls(self, session_ids: Iterable[str]) -> dict[str, PaidTurn]:
        paid: dict[str, PaidTurn] = {}
        for place in filter(None, map(self._scope.home.finder.locate, sorted(session_ids))):
            turn = PaidTurn()
            with reading.SessionLog(self._scope.home.finder, place).opened() as log:
                for record in log.records(intact=True):
                    if isinstance(record, r.Message) and record.content:
                        source = record.content.get("source")
                        turn = PaidTurn() if record.kind == "prompt" else turn
                        if (call := foreign.text(source, "id")) and not foreign.text(
                            source, "paidBy"
                        ):
                            paid[call] = turn
                    elif isinstance(record, r.TurnCompleted) and record.settlement:
                        turn.cost += (record.settlement.cost or r.Cost()).total_cost
                    elif isinstance(record, r.Audit) and record.fact and "cost" in record.fact:
                        turn.cost += record.fact["cost"].get("totalCost", 0)
        return paid
