"""Chooses old and surplus sessions, and archives or deletes them.

The index only proposes. Whether a session is still as it was listed is decided under a lock.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from namzu_store.engine import family
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.errors import NotFoundError, RefusedError, SessionBusyError, WorkspaceError, warn
from namzu_store.index.query import listing
from namzu_store.index.query.filters import Filter
from namzu_store.log import disk, lease
from namzu_store.model import Session
from namzu_store.operations import archive, delete

_DELETED_AT_ONCE = 200  # they share one clean-up of the index, for which the home is locked
_SHARED = ":state"  # ends the agent of what a framework's conversations share, however old it is


class Rule(NamedTuple):
    idle_since: str
    keep_per_project: int | None

    def is_due(self, updated_at: str, rank: int) -> bool:
        is_surplus = self.keep_per_project is not None and rank > self.keep_per_project
        return is_surplus or updated_at < self.idle_since


class _Listed:
    """The view's sessions, newest first, and their trees by the id of each one's top."""

    def __init__(self, scope: Scope) -> None:
        home, wanted = scope.home, Filter(tenant_id=scope.tenant.id)
        home.enter()
        home.index.catch_up()
        found = home.query(lambda db: listing.page(db, home.path, wanted, None, None))
        found = [session for session in found if not (session.agent or "").endswith(_SHARED)]
        self.sessions = {session.id: session for session in found}
        self.trees: dict[str, list[Session]] = defaultdict(list)
        for session in found:
            self.trees[self.top_of(session)].append(session)
        self.waiting = {self.top_of(s) for s in found if s.status == "awaiting_hitl"}

    def top_of(self, session: Session) -> str:
        seen = {session.id}
        while (parent := self.sessions.get(session.parent_id or "")) and parent.id not in seen:
            session = parent
            seen.add(parent.id)
        return session.id

    def has_not_changed(self, member: family.Member) -> bool:
        state, listed = member.state, self.sessions.get(member.place.id)
        if listed is None or member.digest.damage or _waits(member):
            return False
        stone = state.tombstone
        now = (stone.updated_at, stone.records) if stone else (state.updated_at, state.head.seq)
        return now == (listed.updated_at, listed.records)


def _waits(member: family.Member) -> bool:
    last = member.state.totals.last
    return bool(member.state.open_decisions or (last and last.status == "paused"))


def archive_due(scope: Scope, rule: Rule, folder: str | None) -> list[Session]:
    """With no folder, nothing is changed."""
    listed, seen, chosen = _Listed(scope), Counter[str](), []
    for session in listed.sessions.values():
        seen[session.project] += session.status != "archived"
        is_due = rule.is_due(session.updated_at, seen[session.project])
        is_at_rest = session.status in archive.AT_REST and not session.damaged
        if is_due and is_at_rest and listed.top_of(session) not in listed.waiting:
            with suppress(SessionBusyError, RefusedError, WorkspaceError, NotFoundError):
                _archive(scope.home, listed, session, folder)
                chosen.append(session)
    return chosen


def _archive(home: Home, listed: _Listed, session: Session, folder: str | None) -> None:
    def is_still_due(member: family.Member) -> bool:
        below = family.subtree(home, member)
        return listed.has_not_changed(member) and not any(_waits(one) for one, _ in below)

    log = f"{home.path}/{session.log_path}"
    with disk.reporting("read", log):
        lease.require_no_writer(log)
        try:
            archive.require_no_child_at_work(home, log)
        except SessionBusyError as error:
            warn(f"session {session.id} is due, but stays while a child is open: {error}")
            raise
    if folder:
        archive.put(home, session.id, folder, only_if=is_still_due)
    elif session.workspace:
        home.workspaces.require_clean(session.workspace)


def delete_due(scope: Scope, rule: Rule, *, dry_run: bool) -> list[Session]:
    """A tree goes whole or stays whole, and is as old as its newest session."""
    listed, chosen = _Listed(scope), []

    def is_still_due(members: list[family.Member]) -> bool:
        same = {m.place.id for m in members} == {s.id for s in listed.trees[members[0].place.id]}
        return same and all(listed.has_not_changed(m) and not m.state.traits.held for m in members)

    for tops in _due_in_batches(listed, rule):
        gone = delete.delete_trees(scope, tops, is_still_due, dry_run=dry_run)
        chosen += [listed.sessions[session_id] for session_id in gone]
    return chosen


def _due_in_batches(listed: _Listed, rule: Rule) -> Iterator[list[str]]:
    seen, batch, size = Counter[str](), [], 0
    for top, tree in listed.trees.items():
        seen[project := listed.sessions[top].project] += 1
        if not rule.is_due(tree[0].updated_at, seen[project]) or top in listed.waiting:
            continue
        if damaged := [session.id for session in tree if session.damaged]:
            warn(f"session {top} stays: the log of {damaged[0]} is damaged, so its age is unknown")
            continue
        batch.append(top)
        if (size := size + len(tree)) >= _DELETED_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
