"""Makes, changes and removes the edge between two sessions that exist."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import msgspec

from namzu_store import values
from namzu_store.engine import family, limits
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import RefusedError
from namzu_store.format import lineage
from namzu_store.format.lineage import Claim
from namzu_store.format.state import EdgePatch
from namzu_store.model import Edge


@contextmanager
def _restructuring(home: Home, *places: Place) -> Iterator[dict[str, Journal]]:
    """One session or two, locked in the order of their ids."""
    first, *others = sorted({place.id for place in places})
    with (
        home.journals.editing(first) as one,
        home.journals.editing(others[0]) if others else nullcontext(one) as other,
        home.lock.exclusive(),
    ):
        yield {one.id: one, other.id: other}


def link(home: Home, above: Place, below: Place, edge: Edge) -> None:
    with _restructuring(home, above, below) as journals:
        _check(home, family.read(above), family.read(below), edge)
        parent, child = journals[above.id], journals[below.id]
        # The claim means nothing until the parent's record commits it.
        child.write(child.fact("session", {"claim": Claim(edge, "linked")}))
        child.commit()
        modes = edge.failure_mode, edge.completion_mode
        patch = EdgePatch(below.id, edge.status, edge.description, *modes, removed=False)
        parent.write(parent.fact("edge", msgspec.to_builtins(patch)))


def _check(home: Home, parent: family.Member, child: family.Member, edge: Edge) -> None:
    child_id = child.place.id
    if parent.state.tenant_id != child.state.tenant_id:
        raise RefusedError("the two sessions belong to different tenants", reason="tenant")
    if existing := family.parent_of(home, child)[0]:
        message = f"session {child_id} already has the parent {existing.parent_id}"
        raise RefusedError(message, reason="has_parent", blockers=(existing.parent_id,))
    line, _, depth = family.ancestors(home, parent)
    if any(member.place.id == child_id for member in line):
        message = f"session {child_id} would become its own ancestor"
        raise RefusedError(message, reason="cycle", blockers=(child_id,))
    log = ProjectLog(Scope(home), parent.place.slug)
    log.require_open_thread(parent.state.thread_id)
    project = log.project()
    limits.check_depth(project, depth + 1 + family.subtree(home, child)[-1][1])
    if edge.status in lineage.OPEN_EDGES:
        limits.check_width(home, project, parent, 1)
    limits.check_intervention(home, project, child_id, edge.follows_up)


def _edge_of(home: Home, child: Place) -> tuple[Edge, family.Member | None]:
    edge, parent = family.parent_of(home, family.read(child))
    if edge is None:
        raise RefusedError(f"session {child.id} has no parent", reason="no_parent")
    return edge, parent


def update(scope: Scope, child: Place, changes: dict[str, object]) -> Edge:
    home = scope.home
    given = values.checked({"child_id": child.id, **changes}, EdgePatch, "the change")
    with home.journals.editing(scope.require(_edge_of(home, child)[0].parent_id).id) as journal:
        edge, parent = _edge_of(home, child)
        if parent and given.status in lineage.OPEN_EDGES and edge.status not in lineage.OPEN_EDGES:
            limits.check_width(home, ProjectLog(scope, journal.place.slug).project(), parent, 1)
        journal.write(journal.fact("edge", msgspec.to_builtins(given)))
        journal.commit()
    return _edge_of(home, child)[0]


def unlink(scope: Scope, below: Place) -> None:
    home = scope.home
    _, parent = _edge_of(home, below)
    above = [scope.require(parent.place.id)] if parent else []
    with _restructuring(home, below, *above) as journals:
        _edge_of(home, below)
        for place in above:
            journal = journals[place.id]
            journal.write(journal.fact("edge", {"child_id": below.id, "removed": True}))
            journal.commit()
        journals[below.id].write(journals[below.id].fact("session", {"claim": None}))
