"""Turns an id, as a caller gives it, into a session that the caller may see."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

import apsw

from namzu_store import lazy, values
from namzu_store.dialects.sources import PROGRAMS
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.tenants import OWNER, Tenant
from namzu_store.errors import AmbiguousIdError, InvalidInputError, NotFoundError
from namzu_store.format import ids, refs
from namzu_store.index.query import listing
from namzu_store.log import disk, layout
from namzu_store.model import ExternalRef, Session

_SHORTEST_PART = 6
_LONGEST_REMEMBERED = 1024


class Scope(NamedTuple):
    """A home as one tenant, or the owner, sees it."""

    home: Home
    tenant: Tenant = OWNER

    def find(self, given: str) -> Place | None:
        """A session by its id, a unique start or end of that, or its original id or a start."""
        self.home.enter()
        if not isinstance(given, str):
            raise InvalidInputError(f"a session id is a string, not {given!r:.80}")
        place = self.home.finder.locate(given.lower())
        if place is None and self.home.short_ids and (session_id := self._meant_by(given)):
            place = self.home.finder.locate(session_id)
        if place and self.tenant.id:
            self.tenant.require(_tenant_of(place), f"session {place.id}")
        return place

    def require(self, given: str) -> Place:
        place = self.find(given)
        if place is None:
            raise NotFoundError(f"no session {given!r:.80} in {self.home.path}")
        return place

    def _meant_by(self, given: str) -> str | None:
        tenant_id = self.tenant.id

        def look(db: apsw.Connection) -> list[str]:
            keys = [refs.key(ExternalRef(name, given)) for name in PROGRAMS]
            holders = [h for key in keys for h in listing.ref_holders(db, key, key, tenant_id)]
            if holders or is_writers or not given:
                return [holder.session_id for holder in holders[:1]]
            if (named := listing.named(db, values.scrub(given), tenant_id)) or ids.is_uuid(given):
                return named
            is_hex = re.fullmatch("[0-9a-fA-F-]{1,35}", given)
            own = listing.ids_like(db, given.lower(), tenant_id) if is_hex else []
            # "12" is far likelier to mean a conversation that is gone than this one.
            if len(own) == 1 and len(given) < _SHORTEST_PART and _has_own_name(get(db, own[0])):
                return []
            return own or listing.imported_like(db, given, tenant_id)

        def get(db: apsw.Connection, session_id: str) -> Session | None:
            return listing.get(db, self.home.path, session_id)

        # A writer asks for the id of each new reference, and must not wait for the index.
        index, is_empty = self.home.index, not os.path.isdir(f"{self.home.path}/{layout.PROJECTS}")
        is_writers = ids.is_uuid(given) and (ids.is_derived(given) or is_empty)
        candidates = (index.peek(look) or []) if is_writers else index.query(look)
        if len(candidates) > 1:
            known = index.peek(lambda db: [_told_apart(key, get(db, key)) for key in candidates])
            message = f"{given!r} fits several sessions: {', '.join(known or candidates)}"
            raise AmbiguousIdError(message, candidates=candidates)
        return candidates[0] if candidates else None


def _has_own_name(session: Session | None) -> bool:
    """Whether a framework keeps it, so that people call it by the framework's id."""
    if session is None or session.agent in PROGRAMS:
        return False
    return any(ref.protocol == session.agent for ref in session.refs)


def _told_apart(session_id: str, session: Session | None) -> str:
    facts = [session.agent, session.tenant and f"tenant {session.tenant}"] if session else []
    return f"{session_id} ({', '.join(filter(None, facts))})" if any(facts) else session_id


def _tenant_of(place: Place) -> str | None:
    reader = lazy.module("namzu_store.log.reader")
    with disk.reporting("read", place.path), reader.LogFile(place.path) as log:
        line = log.line_at(0)
    return _tenant_in(line) if len(line) <= _LONGEST_REMEMBERED else _tenant_in.__wrapped__(line)


@lru_cache(maxsize=4096)
def _tenant_in(first_line: bytes) -> str | None:
    start = lazy.module("namzu_store.log.reader").start_in(first_line)
    return str(start.tenant_id).lower() if start and start.tenant_id else None
