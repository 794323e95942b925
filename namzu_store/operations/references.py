"""Which session holds a reference, for a writer that must not wait for the index."""

import os
from collections.abc import Collection
from contextlib import suppress

from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.format import refs
from namzu_store.index.query import listing
from namzu_store.index.query.listing import RefHolder
from namzu_store.log import digests, disk, hints, layout, scan
from namzu_store.model import ExternalRef

_REMEMBERED = 20_000


def holder(scope: Scope, ref: ExternalRef) -> str | None:
    """A session that took the reference after its creation, or is the SDK's.

    For the owner never a named tenant's, so that the two do not meet.
    """
    (home, tenant), key = scope, refs.key(ref)
    rows, behind = home.index.query_now(lambda db: listing.ref_holders(db, key, key, tenant.id))
    holders = rows or []
    if behind is None or behind:
        with disk.reporting("read the logs in", home.path):
            holders = _in_logs(home, key, holders, behind)
    for found in holders:
        if found.tenant_id == tenant.id or not (tenant.id or found.tenant_is_named):
            return found.session_id
    return None


def taker(scope: Scope, ref: ExternalRef) -> Place | None:
    """As `holder`, but the index is brought up to date only if there is a sign of one."""
    home, key, derived = scope.home, refs.key(ref), scope.tenant.session_id(ref)
    with disk.reporting("read the logs in", home.path):
        if not os.path.isdir(f"{home.path}/{layout.PROJECTS}"):
            return None
        place = (known := home.takers.get(derived)) and home.finder.locate(known)
        with suppress(FileNotFoundError):
            if place and key in digests.of(place.path).facts["ref"]:
                return place
        home.takers.pop(derived, None)
    indexed = home.index.peek(lambda db: listing.ref_holders(db, key, key, scope.tenant.id))
    if indexed == [] and not hints.has_ref(home.path, derived):
        return None
    if session_id := holder(scope, ref):
        if len(home.takers) > _REMEMBERED:
            home.takers.clear()
        home.takers[derived] = session_id
    return home.finder.locate(session_id) if session_id else None


def _in_logs(
    home: Home, key: str, indexed: list[RefHolder], behind: Collection[str] | None
) -> list[RefHolder]:
    """While the index cannot be written: the logs that it is behind, and those that it names."""
    names = scan.whole_home(home.path).files if behind is None else behind
    paths = {f"{home.path}/{name}" for name in names if layout.session_id_of(name)}
    paths.update(place.path for one in indexed if (place := home.finder.locate(one.session_id)))
    found = {}
    for path in paths:
        with disk.unless_unreadable():
            digest = digests.of(path)
            state, taken = digest.state, digest.facts["ref"].get(key)
            if taken and state.id:
                is_named = state.traits.tenant is not None
                found[taken["at"], state.id] = RefHolder(key, state.id, state.tenant_id, is_named)
    return [found[earliest] for earliest in sorted(found)]
