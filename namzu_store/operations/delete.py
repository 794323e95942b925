"""Deletes a session, or its whole subtree."""

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.scope import Scope
from namzu_store.errors import (
    DamagedDataError,
    NotFoundError,
    RefusedError,
    SessionBusyError,
    StorageError,
    WorkspaceError,
    warn,
)
from namzu_store.log import deletions, disk, hints, layout, lease, removal, shelter, tombstones
from namzu_store.model import Workspace
from namzu_store.operations import intents
from namzu_store.waiting import Wait

_PARENT_WAIT = 5.0


def delete(scope: Scope, given: str, subtree: bool, force: bool, wait: float) -> list[str]:
    patience = Wait(f"the deletion of {given!s:.80}", wait)
    while True:
        try:
            with disk.reporting(f"delete session {given!s:.80} from", scope.home.path):
                return _delete(scope, given, subtree, force)
        except SessionBusyError:
            if patience.is_over:
                raise
        patience.pause()


def _delete(scope: Scope, given: str, subtree: bool, force: bool) -> list[str]:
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
        intent = _intent(home, members)
        intent.detach = (journal.id, place.id) if journal else None
        has_changed = any(workspace not in checked for workspace in intent.workspaces)
        unlisted = [] if has_changed else _carry_out(home, intent, journal)
    if has_changed:
        return _delete(scope, given, subtree, force)
    intents.dispose_of_workspaces(home)
    for workspace in unlisted:
        home.workspaces.dispose_if_known(workspace)
    return [member.place.id for member in members]


def delete_trees(
    scope: Scope, tops: list[str], is_due: Callable[[list[family.Member]], bool], *, dry_run: bool
) -> list[str]:
    """Delete, as one change, the trees that are due under the lock. One that is in use stays."""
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
            intent = intents.Intent()
            for top in checked:
                with suppress(*may_stay):
                    members = members_of(top)
                    intent.add(_intent(home, members))
                    gone += [member.place.id for member in members]
            unlisted = _carry_out(home, intent, None) if gone else []
        intents.dispose_of_workspaces(home)
        for workspace in unlisted:
            home.workspaces.dispose_if_known(workspace)
    return gone


def _carry_out(home: Home, intent: intents.Intent, parent: Journal | None) -> list[Workspace]:
    """Returns the workspaces that no file lists for disposal."""
    try:
        intents.carry_out(home, intent, partial(finish, home, parent=parent))
    except StorageError as error:
        if not disk.is_full(error) or os.path.exists(layout.home_intent(home.path)):
            raise
        # Deleting is how room is made. Children go first, so a crash leaves a smaller tree.
        finish(home, intent, parent)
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


def _intent(home: Home, members: list[family.Member]) -> intents.Intent:
    intent = intents.Intent()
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


def _undo_spawns(home: Home, member: family.Member) -> None:
    """A child that was never committed would appear once its parent is gone."""
    if os.path.exists(layout.spawn_intent(member.place.path)) and not member.digest.damage:
        home.journals.at(member.place, 0).close()


def finish(home: Home, intent: intents.Intent, parent: Journal | None = None) -> None:
    """The steps after the commit. `parent` is that session's journal, if the caller has it."""
    paths = [*intent.delete, *map(layout.annotations_of, intent.delete)]
    home.index.erase(paths, lambda: _remove_files(home, intent))
    if intent.detach:
        _detach(home, *intent.detach, parent)


def _remove_files(home: Home, intent: intents.Intent) -> None:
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
        disk.remove(bundle, durable=True)
    deletions.mark(home.path, intent.imported)  # last, as a full disk has room only now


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
