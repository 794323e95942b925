"""Who hangs from whom, and the limits on that, decided from the logs alone."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from namzu_store.errors import LimitExceededError, RefusedError
from namzu_store.format import lineage
from namzu_store.format.state import State
from namzu_store.index.query import listing
from namzu_store.log import digests, disk, layout, scan
from namzu_store.log.digests import Digest
from namzu_store.model import Deliverable, Edge, Project
from namzu_store.sessions.context import Context
from namzu_store.engine.finder import Place


class Member(NamedTuple):
    place: Place
    digest: Digest

    @property
    def state(self) -> State:
        return self.digest.state


def read(place: Place) -> Member:
    with disk.reporting("read", place.path):
        return Member(place, digests.of(place.path))


def relative_of(context: Context, near: Place, session_id: str) -> Member | None:
    """A parent or child. The home is not walked for one whose log is gone."""
    if not context.shared.finder.knows(session_id):
        for name in layout.near(context.relative(near.path), session_id):
            for path in (f"{context.home}/{name}", layout.tombstone_of(f"{context.home}/{name}")):
                if layout.session_id_of(path) == session_id and scan.signature_of(path):
                    return read(context.remember(session_id, path))
    place = context.locate(session_id, walk=False)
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


def parent_of(context: Context, child: Member) -> tuple[Edge | None, Member | None]:
    """The edge, and the parent if its log is there."""
    claim = child.state.claim
    parent = relative_of(context, child.place, claim.edge.parent_id) if claim else None
    edge = _edge(child, parent)
    return edge, parent if edge else None


def ancestors(context: Context, member: Member) -> tuple[list[Member], str, int]:
    """From the session itself upwards, with its root's id and its depth."""
    line = {member.place.id: member}
    while True:
        edge, parent = parent_of(context, member)
        if parent is None or parent.place.id in line:
            break
        member = line[parent.place.id] = parent
    claim = member.state.claim
    if edge and claim and parent is None:
        return [*line.values()], claim.root_id or edge.parent_id, claim.depth + len(line) - 1
    return [*line.values()], member.place.id, len(line) - 1


def children(context: Context, parent: Member, *, only_open: bool) -> Iterator[tuple[Member, Edge]]:
    patches = dict(parent.digest.facts["edge"])
    if only_open:
        candidates = [key for key, p in patches.items() if p.get("status") in lineage.OPEN_EDGES]
    else:
        # An imported child, or one whose spawn was lost to damage, is known only to itself.
        hinted = context.index.peek(lambda db: listing.claiming_children(db, parent.place.id))
        candidates = list(dict.fromkeys([*patches, *(hinted or ())]))
    for child_id in candidates:
        child = relative_of(context, parent.place, child_id)
        edge = _edge(child, parent) if child else None
        if child and edge and edge.parent_id == parent.place.id:  # noqa: SIM102
            if not only_open or edge.status in lineage.OPEN_EDGES:
                yield child, edge


def subtree(context: Context, top: Member) -> list[tuple[Member, int]]:
    """Each member with its level below the top, parents first."""
    found, seen = [(top, 0)], {top.place.id}
    for member, level in found:
        for child, _ in children(context, member, only_open=False):
            if child.place.id not in seen:
                seen.add(child.place.id)
                found.append((child, level + 1))
    return found


def _within(name: str, needed: int, limit: int, blockers: tuple[str, ...] = ()) -> None:
    if needed > limit:
        raise LimitExceededError(
            f"the project's {name.replace('_', ' ')} limit is {limit}, and this needs {needed}",
            reason=name,
            limit=limit,
            needed=needed,
            blockers=blockers,
        )


def check_depth(project: Project, depth: int) -> None:
    _within("depth", depth, project.max_depth)


def check_width(context: Context, project: Project, parent: Member, adding: int) -> None:
    busy = tuple(child.place.id for child, _ in children(context, parent, only_open=True))
    _within("width", len(busy) + adding, project.max_width, busy)


def check_intervention(
    context: Context, project: Project, child_id: str, artifact: Deliverable | None
) -> None:
    """Follow the summaries that interventions refer to, each to the one before."""
    chain = [child_id]
    while artifact and artifact.kind == "summary" and artifact.session_id:
        place = context.require(artifact.session_id) if len(chain) == 1 else None
        place = place or context.locate(artifact.session_id)
        if place is None:
            return
        if place.id in chain:
            message = f"the interventions would follow each other up in a circle: {place.id}"
            raise RefusedError(message, reason="cycle", blockers=(place.id,))
        chain.append(place.id)
        _within("intervention_depth", len(chain) - 1, project.max_intervention_depth)
        edge, _ = parent_of(context, read(place))
        artifact = edge.follows_up if edge else None
