"""Which session holds a reference, for a writer that must not wait for the index."""

from collections.abc import Collection
from typing import NamedTuple

from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.format.state import ref_key
from namzu_store.index.query import listing
from namzu_store.log import digests, disk, layout, scan
from namzu_store.model import ExternalRef


class _Holder(NamedTuple):
    session_id: str
    tenant_id: str | None
    tenant_is_named: bool


def holder(scope: Scope, ref: ExternalRef) -> str | None:
    """A session that took the reference after its creation, or is the SDK's.

    For the owner never a named tenant's, so that the two do not meet.
    """
    (home, tenant), key = scope, ref_key(ref)
    rows, behind = home.index.query_now(lambda db: listing.ref_holders(db, key, key, tenant.id))
    holders = [_Holder(*row[1:]) for row in rows or ()]
    if behind is None or behind:
        with disk.reporting("read the logs in", home.path):
            holders = _in_logs(home, key, holders, behind)
    for found in holders:
        if found.tenant_id == tenant.id or not (tenant.id or found.tenant_is_named):
            return found.session_id
    return None


def _in_logs(
    home: Home, key: str, indexed: list[_Holder], behind: Collection[str] | None
) -> list[_Holder]:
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
                found[taken["at"], state.id] = _Holder(state.id, state.tenant_id, is_named)
    return [found[earliest] for earliest in sorted(found)]
