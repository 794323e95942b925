"""Who hangs from whom, decided from the logs alone."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.format import lineage
from namzu_store.format.chain import Draft
from namzu_store.format.state import State
from namzu_store.index.query import listing
from namzu_store.log import digests, disk, layout, lease, scan
from namzu_store.log.digests import Digest
from namzu_store.model import Edge


class Member(NamedTuple):
    place: Place
    digest: Digest

    @property
    def state(self) -> State:
        return self.digest.state


def read(place: Place) -> Member:
    with disk.reporting("read", place.path):
        return Member(place, digests.of(place.path))


def of(journal: Journal) -> Member:
    return Member(journal.place, journal.digest())


def relative_of(home: Home, near: Place, session_id: str) -> Member | None:
    """A parent or child. The home is not walked for one whose log is gone."""
    if not home.finder.knows(session_id):
        for name in layout.near(home.relative(near.path), session_id):
            for path in (f"{home.path}/{name}", layout.tombstone_of(f"{home.path}/{name}")):
                if layout.session_id_of(path) == session_id and scan.signature_of(path):
                    return read(home.finder.remember(session_id, path))
    place = home.finder.locate(session_id, walk=False)
    return read(place) if place else None


def _edge(child: Member, parent: Member | None) -> Edge | None:
    state = child.state
    patch = parent.digest.facts["edge"].get(child.place.id) if parent else None
    exists, edge = lineage.attachment(state.claim, parent is not None, patch)
    if not exists or edge is None:
        return None
    outcome = state.summary.outcome if state.summary else state.traits.ended
    status = lineage.edge_status(
        edge.status, cold=child.place.cold, outcome=outcome, turns=state.totals.turns
    )
    return msgspec.structs.replace(edge, status=status)


def parent_of(home: Home, child: Member) -> tuple[Edge | None, Member | None]:
    """The edge, and the parent if its log is there."""
    claim = child.state.claim
    parent = relative_of(home, child.place, claim.edge.parent_id) if claim else None
    edge = _edge(child, parent)
    return edge, parent if edge else None


def ancestors(home: Home, member: Member) -> tuple[list[Member], str, int]:
    """From the session itself upwards, with its root's id and its depth."""
    line = {member.place.id: member}
    while True:
        edge, parent = parent_of(home, member)
        if parent is None or parent.place.id in line:
            break
        member = line[parent.place.id] = parent
    claim = member.state.claim
    if edge and claim and parent is None:
        return [*line.values()], claim.root_id or edge.parent_id, claim.depth + len(line) - 1
    return [*line.values()], member.place.id, len(line) - 1


def children(home: Home, parent: Member, *, only_open: bool) -> Iterator[tuple[Member, Edge]]:
    patches = dict(parent.digest.facts["edge"])
    if only_open:
        candidates = [key for key, p in patches.items() if p.get("status") in lineage.OPEN_EDGES]
    else:
        # An imported child, or one whose spawn was lost to damage, is known only to itself.
        hinted = home.index.peek(lambda db: listing.claiming_children(db, parent.place.id))
        candidates = list(dict.fromkeys([*patches, *(hinted or ())]))
    for child_id in candidates:
        child = relative_of(home, parent.place, child_id)
        edge = _edge(child, parent) if child else None
        if child and edge and edge.parent_id == parent.place.id:  # noqa: SIM102
            if not only_open or edge.status in lineage.OPEN_EDGES:
                yield child, edge


def dead_children(home: Home, parent: Journal) -> list[str]:
    """Those of a turn that are still counted as working, though their writer is gone."""
    if not os.path.isdir(layout.children_folder(parent.path)):
        return []
    with disk.reporting("read the children of", parent.path):
        return [
            child.place.id
            for child, edge in children(home, of(parent), only_open=True)
            if edge.tool_call_id
            and child.state.status != "awaiting_hitl"
            and lease.live_fence(child.place.path) is None
        ]


def edge_ended(parent: Journal, child_id: str, *, failed: bool) -> Draft:
    return parent.fact("edge", {"child_id": child_id, "status": "failed" if failed else "idle"})


def subtree(home: Home, top: Member) -> list[tuple[Member, int]]:
    """Each member with its level below the top, parents first."""
    found, seen = [(top, 0)], {top.place.id}
    for member, level in found:
        for child, _ in children(home, member, only_open=False):
            if child.place.id not in seen:
                seen.add(child.place.id)
                found.append((child, level + 1))
    return found
