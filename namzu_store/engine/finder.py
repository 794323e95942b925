"""Finds a session's log by its id. It works without the index, which is only asked for a hint."""

import os
from typing import NamedTuple

from namzu_store.engine.home_lock import HomeLock
from namzu_store.errors import RefusedError
from namzu_store.format import ids
from namzu_store.index.keeper import Index
from namzu_store.index.query import listing
from namzu_store.log import copies, disk, hints, layout, scan
from namzu_store.log.census import FEW_PROJECTS, Census

_REMEMBERED = 20_000
_PROBES_BEFORE_A_WALK = 8


class Place(NamedTuple):
    """Where a session's log, or its tombstone, is."""

    id: str
    path: str
    slug: str

    @property
    def cold(self) -> bool:
        return self.path.endswith(layout.TOMBSTONE)

    def warm(self) -> "Place":
        if self.cold:
            message = f"session {self.id} is in cold storage; restore it first"
            raise RefusedError(message, reason="archived")
        return self


class Finder:
    def __init__(self, home: str, index: Index, lock: HomeLock) -> None:
        self._home, self._index, self._lock = home, index, lock
        self._places: dict[str, Place] = {}
        self._own_census: Census | None = None
        self._probes = 0

    @property
    def _census(self) -> Census | None:
        taken = filter(None, (self._index.census, self._own_census))
        return max(taken, key=lambda census: census.taken_at, default=None)

    @property
    def has_many_projects(self) -> bool:
        """Too many to look into each, as far as is known."""
        census = self._census
        return census is not None and census.projects > FEW_PROJECTS

    def knows(self, session_id: str) -> bool:
        return session_id in self._places

    def locate(self, session_id: str, *, walk: bool = True) -> Place | None:
        place = self._places.get(session_id)
        if place and os.access(place.path, os.F_OK):
            return place
        self._places.pop(session_id, None)
        if not ids.is_uuid(session_id):  # a log may name anything as its parent or child
            return None
        with (
            disk.reporting(f"look for session {session_id} in", self._home),
            self._lock.between_moves(),
        ):
            found = self._paths(session_id, walk)
            return self.remember(session_id, copies.best(found)) if found else None

    def remember(self, session_id: str, path: str) -> Place:
        place = Place(session_id, path, layout.slug_of(layout.relative(self._home, path)))
        if len(self._places) > _REMEMBERED:
            self._places.clear()
        if not place.cold:
            self._places[session_id] = place
        return place

    def forget(self, session_id: str) -> None:
        """It was deleted."""
        if census := self._census:
            census.deleted(session_id)

    def copies(self, place: Place) -> list[str]:
        """Every file that stands for the session."""
        known = self._indexed(place.id)
        paths = [place.path, layout.tombstone_of(place.path), *known]
        if not self.has_many_projects:
            paths += scan.top_level_logs(self._home, place.id)
        return [path for path in dict.fromkeys(paths) if os.path.exists(path)]

    def _indexed(self, session_id: str) -> list[str]:
        names = self._index.peek(lambda db: listing.files_of(db, session_id)) or []
        return [f"{self._home}/{name}" for name in names]

    def _paths(self, session_id: str, walk: bool) -> list[str]:
        indexed = self._indexed(session_id)
        if found := _first_that_is_there(indexed):
            return found
        hint = hints.read(self._home, session_id)
        if hint and layout.session_id_of(hint) == session_id:  # noqa: SIM102
            if found := _first_that_is_there([hint]):
                return found
        census = self._census
        if census and not (indexed or hint) and census.rules_out(session_id):
            return [] if self.has_many_projects else scan.top_level_logs(self._home, session_id)
        return self._search(session_id, walk)

    def _search(self, session_id: str, walk: bool) -> list[str]:
        found = scan.top_level_logs(self._home, session_id)
        if found or not walk:
            return found
        if ids.is_derived(session_id):  # these never nest, so a walk would only serve later calls
            self._probes += 1
            is_worth_it = self._probes > _PROBES_BEFORE_A_WALK or self._census
            if not is_worth_it or len(scan.project_slugs(self._home)) <= FEW_PROJECTS:
                return []
        census = self._own_census = Census(self._home)
        names = (name for name in census.take_files() if session_id in name[-46:].lower())
        return [f"{self._home}/{n}" for n in names if layout.session_id_of(n) == session_id]


def _first_that_is_there(paths: list[str]) -> list[str]:
    forms = (form for path in paths for form in (layout.log_of(path), layout.tombstone_of(path)))
    return next(([form] for form in forms if scan.signature_of(form)), [])
