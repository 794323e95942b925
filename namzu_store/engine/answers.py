"""Answers about one session, from an index that is checked against the logs that they rest on."""

from collections.abc import Callable
from typing import TypeVar

import apsw

from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.errors import NotFoundError
from namzu_store.format import ids
from namzu_store.index.query import listing
from namzu_store.log import layout
from namzu_store.model import Session

T = TypeVar("T")

Reader = Callable[[apsw.Connection, Session], tuple[T, list[Session]]]
"""Gives an answer about a session, and the other sessions that it rests on."""

_Attempt = Callable[[apsw.Connection], tuple[T | None, set[str]]]
"""Gives an answer, and the files to check before it is trusted."""


def about(scope: Scope, given: str, read: Reader[T]) -> T | None:
    """Answer, check those logs, and answer again if they changed."""
    place = scope.find(given)
    if place is None and not ids.is_uuid(given.lower()):
        return None
    answer, paths = scope.home.query(_attempt(scope.home, given, place, read))
    if not scope.home.index.check(paths) and (answer is not None or place is None):
        return answer
    with scope.home.lock.between_moves():
        return _until_checked(scope.home, _attempt(scope.home, given, scope.find(given), read))


def _until_checked(home: Home, attempt: _Attempt[T]) -> T | None:
    answer, paths = home.query(attempt)
    for _ in range(100):
        if not home.index.check(paths):
            break
        checked = paths
        answer, paths = home.query(attempt)
        if paths <= checked:
            break
    return answer


def _attempt(home: Home, given: str, place: Place | None, read: Reader[T]) -> _Attempt[T]:
    session_id = place.id if place else given.lower()
    own = home.relative(place.path) if place else None

    def attempt(db: apsw.Connection) -> tuple[T | None, set[str]]:
        paths = {*listing.files_of(db, session_id), *filter(None, [own])}
        if own and (parent_id := listing.claimed_parent(db, session_id)):
            paths.update(listing.files_of(db, parent_id) or layout.near(own, parent_id))
        session = listing.get(db, home.path, session_id)
        if session is None or place is None:
            return None, paths
        answer, others = read(db, session)
        for other in others:
            paths.add(other.log_path)
            for child_id in listing.absent_children(db, other.id):
                paths.update(layout.near(other.log_path, child_id))
        return answer, paths

    return attempt


def required(scope: Scope, given: str, read: Reader[T]) -> T:
    answer = about(scope, given, read)
    if answer is None:
        place = scope.require(given)
        raise NotFoundError(f"{place.path} has no readable session; `verify` says why")
    return answer
