"""Deletes a session, or its whole subtree."""

import os
import time
from contextlib import nullcontext

from namzu_store.errors import RefusedError, SessionBusyError, StorageError, warn
from namzu_store.log import disk, layout, shelter, tombstones
from namzu_store.model import Workspace
from namzu_store.engine import family
from namzu_store.operations import intents
from namzu_store.sessions.context import Context
from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal, editing

_PARENT_WAIT = 5.0


def delete(context: Context, given: str, subtree: bool, force: bool, wait: float) -> list[str]:
    deadline = time.monotonic() + wait
    while True:
        try:
            with disk.reporting(f"delete session {given!s:.80} from", context.home):
                return _delete(context, given, subtree, force)
        except SessionBusyError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.002)


def _delete(context: Context, given: str, subtree: bool, force: bool) -> list[str]:
    place = context.find(given)
    if place is None:
        return []
    _, parent = family.parent_of(context, family.read(place))
    members = _doomed(context, place, subtree)
    # Drivers may be slow, so they are called before the home's lock is taken and after it.
    for member in members:
        if (workspace := member.state.traits.workspace) and not force:
            context.shared.workspaces.require_clean(workspace)
        _undo_births(context, member)
    checked = [member.state.traits.workspace for member in members]
    takes_note = parent and not (parent.place.cold or parent.digest.damage)
    parent_id = parent.place.id if parent and takes_note else None
    if any(member.place.id == parent_id for member in members):
        parent_id = None
    with (
        editing(context, parent_id, _PARENT_WAIT) if parent_id else nullcontext() as journal,
        context.structure(),
    ):
        place = context.locate(place.id)
        if place is None:
            return []
        members = _doomed(context, place, subtree)
        intent = _intent(context, members)
        intent.detach = (journal.id, place.id) if journal else None
        has_changed = any(workspace not in checked for workspace in intent.workspaces)
        unlisted = [] if has_changed else _carry_out(context, intent, journal)
    if has_changed:
        return _delete(context, given, subtree, force)
    intents.dispose_of_workspaces(context)
    for workspace in unlisted:
        context.shared.workspaces.dispose_if_known(workspace)
    return [member.place.id for member in members]


def _carry_out(context: Context, intent: intents.Intent, parent: Journal | None) -> list[Workspace]:
    """Returns the workspaces that no file lists for disposal."""
    try:
        intents.carry_out(context, intent, parent)
    except StorageError as error:
        if not disk.is_full(error) or os.path.exists(layout.home_intent(context.home)):
            raise
        # Deleting is how room is made. Children go first, so a crash leaves a smaller tree.
        intents.apply(context, intent, parent)
        return intent.workspaces
    return []


def _doomed(context: Context, place: Place, subtree: bool) -> list[family.Member]:
    top = family.read(place)
    members = [member for member, _ in family.subtree(context, top)]
    _, parent = family.parent_of(context, top)
    attached = [member.place.id for member in [*members[1:], *filter(None, [parent])]]
    if attached and not subtree:
        raise RefusedError(
            f"session {place.id} is attached to {', '.join(attached[:5])}; "
            "unlink it, or delete its whole subtree",
            reason="attached",
            blockers=tuple(attached),
        )
    for member in members:
        context.check_tenant(member.state.tenant_id, f"session {member.place.id}")
    return members


def _intent(context: Context, members: list[family.Member]) -> intents.Intent:
    intent = intents.Intent()
    for member in reversed(members):
        for path in context.shared.finder.copies(member.place):  # one left would take its place
            for log in (path, *shelter.exposed(context.home, path)):
                intents.require_no_writer(log)
            intent.delete.append(context.relative(path))
        if workspace := member.state.traits.workspace:
            intent.workspaces.append(workspace)
    for member in members:
        stone = member.state.tombstone
        if stone and tombstones.owns_bundle(context.home, member.place.path, member.state):
            intent.bundles.append(stone.bundle)
        elif stone:
            warn(f"the bundle {stone.bundle} stays: another copy of this home made it")
    return intent


def _undo_births(context: Context, member: family.Member) -> None:
    """A child that was never committed would appear once its parent is gone."""
    if os.path.exists(layout.spawn_intent(member.place.path)) and not member.digest.damage:
        Journal.at(context, member.place, 0).close()
