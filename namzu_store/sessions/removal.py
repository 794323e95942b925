"""Deletes a session, or its whole subtree."""

import os
import time
from contextlib import ExitStack

from namzu_store.errors import RefusedError, SessionBusyError
from namzu_store.index import listing
from namzu_store.log import layout, scan
from namzu_store.sessions import family, intents
from namzu_store.sessions.context import Context, Place
from namzu_store.sessions.journal import Journal, editing

_PARENT_WAIT = 5.0


def delete(context: Context, given: str, subtree: bool, force: bool, wait: float) -> list[str]:
    deadline = time.monotonic() + wait
    while True:
        try:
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
    with ExitStack() as stack:
        members = _doomed(context, place, subtree)
        journal = None
        if parent and not parent.place.cold and not parent.digest.damage:  # noqa: SIM102
            if all(member.place.id != parent.place.id for member in members):
                journal = stack.enter_context(editing(context, parent.place.id, _PARENT_WAIT))
        stack.enter_context(context.structure())
        place = context.locate(place.id)
        if place is None:
            return []
        members = _doomed(context, place, subtree)
        intent = _intent(context, members, force)
        intent.detach = (journal.id, place.id) if journal else None
        for member in members:
            _undo_births(context, member)
        intents.carry_out(context, intent, journal)
    return [member.place.id for member in members]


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


def _intent(context: Context, members: list[family.Member], force: bool) -> intents.Intent:
    intent = intents.Intent()
    for member in reversed(members):
        for path in _copies(context, member.place):
            intents.require_no_writer(path)
            intent.delete.append(context.relative(path))
        state = member.state
        if state.tombstone and os.path.basename(state.tombstone.bundle).startswith(member.place.id):
            intent.bundles.append(state.tombstone.bundle)
        if workspace := state.traits.workspace:
            if not force:
                context.shared.workspaces.require_clean(workspace)
            intent.workspaces.append(workspace)
    return intent


def _copies(context: Context, place: Place) -> list[str]:
    """A copy that was left would take the session's place."""
    known = context.index.peek(lambda db: listing.files_of(db, place.id)) or []
    paths = [place.path, layout.tombstone_of(place.path), *(f"{context.home}/{n}" for n in known)]
    paths += scan.top_level_logs(context.home, place.id)
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def _undo_births(context: Context, member: family.Member) -> None:
    """A child that was never committed would appear once its parent is gone."""
    if os.path.exists(layout.birth_intent(member.place.path)) and not member.digest.damage:
        Journal.at(context, member.place, 0).close()
