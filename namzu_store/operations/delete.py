"""Deletes a session, or its whole subtree."""

import os
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from functools import partial

from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.scope import Scope
from namzu_store.errors import (
    DamagedDataError,
    NewerFormatError,
    NotFoundError,
    RefusedError,
    SessionBusyError,
    StorageError,
    WorkspaceError,
    warn,
)
from namzu_store.format.chain import START
from namzu_store.format.records import Audit, SessionStarted
from namzu_store.format.reducer import Reducer
from namzu_store.format.state import State
from namzu_store.index import others
from namzu_store.log import deletions, disk, hints, layout, lease, removal, shelter, tombstones
from namzu_store.log.reader import LogFile
from namzu_store.model import Workspace
from namzu_store.operations import forget, intents, rewrite
from namzu_store.waiting import Wait

_PARENT_WAIT = 5.0


Check = Callable[[Place], object]
"""Looks at a session when nobody can write to it any more, and raises if it is to stay."""


def delete(
    scope: Scope, given: str, subtree: bool, force: bool, wait: float, check: Check | None = None
) -> list[str]:
    with disk.reporting(f"delete session {given!s:.80} from", scope.home.path):
        patience = Wait(f"the deletion of {given!s:.80}", wait)
        return when_free(partial(_delete, scope, given, subtree, force, check), patience)


def when_free(attempt: Callable[[], list[str]], patience: Wait) -> list[str]:
    while True:
        try:
            return attempt()
        except SessionBusyError:
            if patience.is_over:
                raise
        patience.pause()


def _delete(scope: Scope, given: str, subtree: bool, force: bool, check: Check | None) -> list[str]:
    home, place = scope.home, scope.find(given)
    if place is None:
        return []
    _, parent = family.parent_of(home, family.read(place))
    members = _members(scope, place, subtree)
    # Drivers may be slow, so they are called before the home's lock is taken and after it.
    for member in members:
        if (workspace := member.state.traits.workspace) and not force:
            home.workspaces.require_clean(workspace)
        _undo_spawns(home, member)
    checked = [member.state.traits.workspace for member in members]
    takes_note = parent and not (parent.place.cold or parent.digest.damage)
    parent_id = parent.place.id if parent and takes_note else None
    if any(member.place.id == parent_id for member in members):
        parent_id = None
    with (
        home.journals.editing(parent_id, _PARENT_WAIT) if parent_id else nullcontext() as journal,
        home.lock.exclusive(),
    ):
        place = home.finder.locate(place.id)
        if place is None:
            return []
        members = _members(scope, place, subtree)
        intent = intent_for(home, members)
        if check:
            check(place)
        intent.detach = (journal.id, place.id) if journal else None
        intent.described = _described(members)
        has_changed = any(workspace not in checked for workspace in intent.workspaces)
        steps = partial(finish, home, parent=journal)
        unlisted = [] if has_changed else carry_out(home, intent, steps)
    if has_changed:
        return _delete(scope, given, subtree, force, check)
    dispose_of_workspaces(home, unlisted)
    return [member.place.id for member in members]


def delete_trees(
    scope: Scope, tops: list[str], is_due: Callable[[list[family.Member]], bool], *, dry_run: bool
) -> list[str]:
    """Delete the trees that are due under the lock, in one change for each tenant.

    A tree that is in use stays.
    """
    home, checked, gone = scope.home, {}, []
    may_stay = (SessionBusyError, RefusedError, WorkspaceError, NotFoundError)

    def members_of(top: str) -> list[family.Member]:
        members = _members(scope, scope.require(top), True)
        if family.parent_of(home, members[0])[1] or not is_due(members):
            raise RefusedError(f"session {top} is in use again", reason="changed")
        for member in members:
            lease.require_no_writer(member.place.path)
        return members

    with disk.reporting("delete sessions from", home.path):
        for top in tops:
            with suppress(*may_stay), home.lock.between_moves():
                checked[top] = members_of(top)
        for top, members in list(checked.items()):
            try:
                for member in members:
                    if workspace := member.state.traits.workspace:
                        home.workspaces.require_clean(workspace)
                    if not dry_run:
                        _undo_spawns(home, member)
            except may_stay:
                del checked[top]
        if dry_run:
            return [member.place.id for members in checked.values() for member in members]
        with home.lock.exclusive():
            by_tenant: dict[str | None, intents.Intent] = {}
            for top in checked:
                with suppress(*may_stay):
                    members = members_of(top)
                    intent = intent_for(home, members)
                    intent.described = _described(members)
                    batch = by_tenant.setdefault(intent.tenant_id, intent)
                    if batch is not intent:
                        batch.add(intent)
                    gone += [member.place.id for member in members]
            unlisted = [
                workspace
                for batch in by_tenant.values()
                for workspace in carry_out(home, batch, partial(finish, home))
            ]
        dispose_of_workspaces(home, unlisted)
    return gone


def dispose_of_workspaces(home: Home, unlisted: list[Workspace]) -> None:
    intents.dispose_of_workspaces(home)
    for workspace in unlisted:
        home.workspaces.dispose_if_known(workspace)


def carry_out(home: Home, intent: intents.Intent, steps: intents.Steps) -> list[Workspace]:
    """Returns the workspaces that no file lists for disposal."""
    try:
        intents.carry_out(home, intent, steps)
    except StorageError as error:
        if not disk.is_full(error) or os.path.exists(layout.home_intent(home.path)):
            raise
        # Deleting is how room is made. Children go first, so a crash leaves a smaller tree.
        steps(intent)
        return intent.workspaces
    return []


def _members(scope: Scope, place: Place, subtree: bool) -> list[family.Member]:
    (home, tenant), top = scope, family.read(place)
    members = [member for member, _ in family.subtree(home, top)]
    _, parent = family.parent_of(home, top)
    attached = [member.place.id for member in [*members[1:], *filter(None, [parent])]]
    if attached and not subtree:
        raise RefusedError(
            f"session {place.id} is attached to {', '.join(attached[:5])}; "
            "unlink it, or delete its whole subtree",
            reason="attached",
            blockers=tuple(attached),
        )
    for member in members:
        tenant.require(member.state.tenant_id, f"session {member.place.id}")
    return members


def intent_for(home: Home, members: list[family.Member]) -> intents.Intent:
    intent = intents.Intent(tenant_id=members[0].state.tenant_id if members else None)
    for member in reversed(members):
        for path in home.finder.copies(member.place):  # one left would take its place
            for log in (path, *shelter.exposed(home.path, path)):
                lease.require_no_writer(log)
            intent.delete.append(home.relative(path))
        if member.state.source:
            intent.imported.append(member.place.id)
        if workspace := member.state.traits.workspace:
            intent.workspaces.append(workspace)
    for member in members:
        stone = member.state.tombstone
        if stone and tombstones.owns_bundle(home.path, member.state):
            intent.bundles.append(stone.bundle)
        elif stone:
            warn(f"the bundle {stone.bundle} stays: another copy of this home may need it")
    return intent


def _described(members: list[family.Member]) -> list[tuple[str, str]]:
    """Each parent that a member has or had, and that stays."""
    going = {member.place.id for member in members}
    return [
        (parent_id, member.place.id)
        for member in members
        for parent_id in sorted(_parents_ever(member.place.path) - going)
    ]


def _parents_ever(path: str) -> set[str]:
    found, reducer = set(), Reducer(State())
    with LogFile(path) as log:
        for record in log.records(intact=True):
            if isinstance(record, SessionStarted | Audit):
                reducer.advance([record], START)
                found.update([claim.edge.parent_id] if (claim := reducer.state.claim) else [])
    return found


def _undo_spawns(home: Home, member: family.Member) -> None:
    """A child that was never committed would appear once its parent is gone."""
    if os.path.exists(layout.spawn_intent(member.place.path)) and not member.digest.damage:
        home.journals.at(member.place, 0).close()


def finish(home: Home, intent: intents.Intent, parent: Journal | None = None) -> None:
    """The steps after the commit. `parent` is that session's journal, if the caller has it."""
    rewrite.finish(home)
    if paths := [*intent.delete, *map(layout.annotations_of, intent.delete)]:
        others.erase_from_all(home.index, paths, lambda: remove_files(home, intent))
    if intent.detach:
        _detach(home, *intent.detach, _usable(parent, intent.detach[0]))
    for parent_id, child_id in intent.described:
        _forget(home, parent_id, child_id, _usable(parent, parent_id))


def _usable(journal: Journal | None, session_id: str) -> Journal | None:
    """A failure or Ctrl-C in an earlier step may have closed it."""
    return journal if journal and journal.id == session_id and not journal.appender.closed else None


def remove_files(home: Home, intent: intents.Intent) -> None:
    for name in intent.delete:
        log, session_id = f"{home.path}/{name}", layout.session_id_of(name) or ""
        if shelter.move_in(home.path, log):  # children that were unlinked
            home.changed(layout.session_folder(log))
            home.changed(layout.shelter(log))
        removal.remove_log(log)
        disk.remove_if_empty(layout.shelter(log))
        if name.endswith(layout.TOMBSTONE):  # in a home that was moved, it names another path
            disk.remove(f"{home.path}/{layout.cold_bundle_name(session_id)}", durable=True)
        hints.remove(home.path, session_id)
        home.finder.forget(session_id)
    for bundle in intent.bundles:
        disk.remove(layout.successor(bundle))
        disk.remove(bundle, durable=True)
    # Last, as a full disk has room only now.
    deletions.mark(home.path, intent.imported, intent.tenant_id)


def _detach(home: Home, parent_id: str, child_id: str, held: Journal | None) -> None:
    try:
        parent = held or home.journals.open(parent_id)
        try:
            parent.write(parent.fact("edge", {"child_id": child_id, "removed": True}))
            parent.commit()
        finally:
            if held is None:
                parent.close()
    except NotFoundError:
        pass
    except (RefusedError, SessionBusyError, DamagedDataError, StorageError) as error:
        if isinstance(error, StorageError) and not disk.is_full(error):
            raise
        warn(f"session {parent_id} still counts its deleted child {child_id} in totals: {error}")


def _forget(home: Home, parent_id: str, child_id: str, held: Journal | None) -> None:
    place, edit = home.finder.locate(parent_id, walk=False), forget.Description(child_id)
    if place is None or not edit.is_needed_for(place.path):
        return
    try:
        if place.cold:
            if stays := rewrite.cold(home, place, edit):
                warn(f"the bundle {stays} stays: another copy of this home may need it")
        else:
            with nullcontext(held) if held else closing(home.journals.at(place, 0)) as journal:
                rewrite.warm(home, journal, edit)
    except (SessionBusyError, DamagedDataError, NewerFormatError, StorageError) as error:
        if isinstance(error, StorageError) and error.__cause__ and not disk.is_full(error):
            disk.raise_if_passing(error.__cause__)
        rewrite.finish(home)
        warn(f"session {parent_id} still describes its deleted child; redact that text: {error}")
