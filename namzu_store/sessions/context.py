"""What every part of a store shares, seen as the owner or as one tenant."""

import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import apsw

from namzu_store import values
from namzu_store.errors import (
    AmbiguousIdError,
    ClosedError,
    InvalidInputError,
    NotFoundError,
    TenantIsolationError,
)
from namzu_store.format import ids
from namzu_store.index.keeper import Index
from namzu_store.index.query import listing
from namzu_store.log import disk, layout, locks
from namzu_store.model import ExternalRef
from namzu_store.engine.finder import Finder, Place

if TYPE_CHECKING:
    from namzu_store.log.endings import Ending
    from namzu_store.engine.journal import Journal
    from namzu_store.api.writer import SessionWriter
    from namzu_store.workspaces.registry import Registry

T = TypeVar("T")

IMPORTED = ("legacy", "claude-code", "codex")
"""A session that came from one of these is also found by the id that it had there."""
_structure = threading.local()
os.register_at_fork(after_in_child=lambda: _structure.__dict__.clear())


class Tenant(NamedTuple):
    id: str | None = None
    name: str | None = None

    @classmethod
    def named(cls, name: str) -> "Tenant":
        return cls(ids.id_of_name(values.label(name, "a tenant's name", 256), "tenant"), name)

    def thread_id(self, name: str) -> str:
        return ids.id_of_name(name, "thread", self.id or "")


OWNER = Tenant()


class Shared:
    def __init__(self, home: str, index: str | None, durable: bool) -> None:
        self.home, self.durable = home, durable
        self.index = Index(home, index)
        self.finder = Finder(home, self.index)
        self.journals: weakref.WeakValueDictionary[str, Journal] = weakref.WeakValueDictionary()
        self.writers: weakref.WeakValueDictionary[str, SessionWriter] = (
            weakref.WeakValueDictionary()
        )
        self.endings: dict[str, Ending] = {}
        self.batching: set[Journal] = set()
        self.closed = False

    @cached_property
    def workspaces(self) -> "Registry":
        from namzu_store.workspaces.registry import Registry

        return Registry(self.home)


class Context:
    def __init__(self, shared: Shared, tenant: Tenant = OWNER) -> None:
        self.shared, self.tenant = shared, tenant
        self.home, self.index = shared.home, shared.index

    def as_tenant(self, tenant: Tenant) -> "Context":
        return Context(self.shared, tenant)

    def enter(self) -> None:
        """Every call starts here. A batch in this thread is made readable."""
        if self.shared.closed:
            raise ClosedError(f"the store at {self.home} is closed")
        for journal in tuple(self.shared.batching):
            journal.flush_own_batch()

    def query(self, read: Callable[[apsw.Connection], T]) -> T:
        self.enter()
        return self.index.query(read)

    def relative(self, path: str) -> str:
        return layout.relative(self.home, path)

    def changed(self, path: str) -> None:
        self.index.writes.note(layout.relative(self.home, path))

    def id_for(self, ref: ExternalRef) -> str:
        if not isinstance(ref, ExternalRef):
            raise InvalidInputError(f"expected an ExternalRef, not {ref!r:.80}")
        parts = (ref.protocol, ref.kind, ref.external_id)
        return ids.derived_id("session", self.tenant.id or "", *map(str, parts))

    def check_tenant(self, tenant_id: str | None, resource: str) -> None:
        if self.tenant.id and tenant_id != self.tenant.id:
            message = f"{resource} does not belong to tenant {self.tenant.name!r}"
            raise TenantIsolationError(message, resource=resource)

    def find(self, given: str) -> Place | None:
        """A session by its id, a unique start or end of that, or the id it was imported from."""
        self.enter()
        if not isinstance(given, str):
            raise InvalidInputError(f"a session id is a string, not {given!r:.80}")
        place = self.locate(given.lower())
        if place is None and (session_id := self._meant_by(given)):
            place = self.locate(session_id)
        if place and self.tenant.id:
            self.check_tenant(self._tenant_of(place), f"session {place.id}")
        return place

    def require(self, given: str) -> Place:
        place = self.find(given)
        if place is None:
            raise NotFoundError(f"no session {given!r:.80} in {self.home}")
        return place

    def locate(self, session_id: str, *, walk: bool = True) -> Place | None:
        return self.shared.finder.locate(session_id, walk=walk)

    def remember(self, session_id: str, path: str) -> Place:
        return self.shared.finder.remember(session_id, path)

    def _tenant_of(self, place: Place) -> str | None:
        from namzu_store.log.reader import LogFile

        with disk.reporting("read", place.path), LogFile(place.path) as log:
            start = log.start()
        return start.tenant_id.lower() if start and start.tenant_id else None

    def _meant_by(self, given: str) -> str | None:
        def look(db: apsw.Connection) -> list[str]:
            keys = [values.dumps([name, "session", given]).decode() for name in IMPORTED]
            claims = [c for key in keys for c in listing.ref_holders(db, key, key, self.tenant.id)]
            known = [key for _, key, tenant, _ in claims if self.tenant.id in (None, tenant)]
            if known or not re.fullmatch("[0-9a-fA-F-]{1,35}", given):
                return known[:1]
            return listing.ids_like(db, given.lower(), self.tenant.id)

        # A whole id may come from a writer, which must not wait for the index.
        candidates = (self.index.peek(look) or []) if ids.is_uuid(given) else self.query(look)
        if len(candidates) > 1:
            message = f"{given!r} fits several sessions: {', '.join(candidates)}"
            raise AmbiguousIdError(message, candidates=candidates)
        return candidates[0] if candidates else None

    @contextmanager
    def structure(self, *, shared: bool = False) -> Iterator[bool]:
        """Exclusive for changes that span sessions; shared for those that they must not race.

        Take it after any session's lock, never before: its holder may only try those.
        Gives whether a change that a crash had cut short was finished first.
        """
        held: set[str] = _structure.__dict__.setdefault("homes", set())
        if self.home in held:
            yield False
            return
        folder = f"{self.home}/{layout.PROJECTS}"
        if not os.access(folder, os.F_OK):
            with disk.reporting("create", folder):
                disk.make_folders(folder, levels=2)
        for finished in count():
            with _holding(folder, shared, held, self.home):
                if not os.access(layout.home_intent(self.home), os.F_OK):
                    yield bool(finished)
                    return
            from namzu_store.operations import intents

            with _holding(folder, False, held, self.home):
                intents.finish(self.as_tenant(OWNER))
            intents.dispose_of_workspaces(self)


@contextmanager
def _holding(folder: str, shared: bool, held: set[str], home: str) -> Iterator[None]:
    with locks.holding(folder, shared=shared):
        try:  # twice, since Ctrl-C can cut out one
            try:
                held.add(home)
                yield
            finally:
                held.discard(home)
        finally:
            held.discard(home)
