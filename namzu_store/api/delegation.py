"""Edges between existing sessions, and handoffs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import msgspec

from namzu_store import values
from namzu_store.errors import InvalidInputError, RefusedError, VersionConflictError
from namzu_store.format import ids, lineage
from namzu_store.format.lineage import Claim
from namzu_store.format.state import EdgePatch
from namzu_store.model import (
    Actor,
    CompletionMode,
    Deliverable,
    Edge,
    EdgeKind,
    EdgeStatus,
    FailureMode,
    Handoff,
    WorkspaceSpec,
)
from namzu_store.api import arguments
from namzu_store.operations import create
from namzu_store.engine import family
from namzu_store.sessions.context import Context
from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal, editing
from namzu_store.engine.project_log import ProjectLog

_WHY_NOT_IDLE = {
    "active": ("turn", "a turn is open"),
    "awaiting_hitl": ("decision", "a decision is pending"),
}


class Delegation:
    """`store.delegation`. New children come from `spawn` on a turn or a writer."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @contextmanager
    def _restructuring(self, *places: Place) -> Iterator[dict[str, Journal]]:
        """One session or two, locked in the order of their ids."""
        first, *others = sorted({place.id for place in places})
        with (
            editing(self._context, first) as one,
            editing(self._context, others[0]) if others else nullcontext(one) as other,
            self._context.structure(),
        ):
            yield {one.id: one, other.id: other}

    def link(
        self,
        parent_id: str,
        child_id: str,
        *,
        kind: EdgeKind = "agent_spawn",
        status: EdgeStatus = "idle",
        description: str | None = None,
        spawned_by: Actor | str | None = None,
        follows_up: Deliverable | None = None,
        failure_mode: FailureMode = "delegate",
        completion_mode: CompletionMode = "summary_ref",
    ) -> Edge:
        """Hang an existing session, with all below it, from a parent."""
        context = self._context
        above, below = context.require(parent_id), context.require(child_id)
        who = None if spawned_by is None else arguments.actor(spawned_by)
        edge = Edge(above.id, ids.now(), kind, status, description, who, None, failure_mode)
        edge = msgspec.structs.replace(edge, completion_mode=completion_mode, follows_up=follows_up)
        edge = arguments.edge(context, edge)
        with self._restructuring(above, below) as journals:
            self._check_link(family.read(above), family.read(below), edge)
            parent, child = journals[above.id], journals[below.id]
            # The claim means nothing until the parent's record commits it.
            child.write(child.fact("session", {"claim": Claim(edge, "linked")}))
            child.commit()
            patch = EdgePatch(below.id, status, description, failure_mode, completion_mode, False)
            parent.write(parent.fact("edge", msgspec.to_builtins(patch)))
        return edge

    def _check_link(self, parent: family.Member, child: family.Member, edge: Edge) -> None:
        context, child_id = self._context, child.place.id
        if parent.state.tenant_id != child.state.tenant_id:
            raise RefusedError("the two sessions belong to different tenants", reason="tenant")
        if existing := family.parent_of(context, child)[0]:
            message = f"session {child_id} already has the parent {existing.parent_id}"
            raise RefusedError(message, reason="has_parent", blockers=(existing.parent_id,))
        line, _, depth = family.ancestors(context, parent)
        if any(member.place.id == child_id for member in line):
            message = f"session {child_id} would become its own ancestor"
            raise RefusedError(message, reason="cycle", blockers=(child_id,))
        project = ProjectLog(context, parent.place.slug)
        project.require_open_thread(parent.state.thread_id)
        limits = project.project()
        family.check_depth(limits, depth + 1 + family.subtree(context, child)[-1][1])
        if edge.status in lineage.OPEN_EDGES:
            family.check_width(context, limits, parent, 1)
        family.check_intervention(context, limits, child_id, edge.follows_up)

    def _edge_of(self, child: Place) -> tuple[Edge, family.Member | None]:
        edge, parent = family.parent_of(self._context, family.read(child))
        if edge is None:
            raise RefusedError(f"session {child.id} has no parent", reason="no_parent")
        return edge, parent

    def update(
        self,
        child_id: str,
        *,
        status: EdgeStatus | None = None,
        description: str | None = None,
        failure_mode: FailureMode | None = None,
        completion_mode: CompletionMode | None = None,
    ) -> Edge:
        """Change the edge from a child's parent."""
        context, child = self._context, self._context.require(child_id)
        given = EdgePatch(child.id, status, description, failure_mode, completion_mode)
        patch = msgspec.to_builtins(values.checked(given, EdgePatch, "the change"))
        with editing(context, self._edge_of(child)[0].parent_id) as journal:
            edge, parent = self._edge_of(child)
            if parent and status in lineage.OPEN_EDGES and edge.status not in lineage.OPEN_EDGES:
                family.check_width(context, ProjectLog(context, journal.slug).project(), parent, 1)
            journal.write(journal.fact("edge", patch))
            journal.commit()
        return self._edge_of(child)[0]

    def unlink(self, child_id: str) -> None:
        """Make a child a root."""
        below = self._context.require(child_id)
        _, parent = self._edge_of(below)
        above = [parent.place] if parent else []
        with self._restructuring(below, *above) as journals:
            self._edge_of(below)
            for place in above:
                journal = journals[place.id]
                journal.write(journal.fact("edge", {"child_id": below.id, "removed": True}))
                journal.commit()
            journals[below.id].write(journals[below.id].fact("session", {"claim": None}))

    def handoff(
        self,
        id: str,
        to: Actor | str,
        *,
        expected_version: int,
        workspace: WorkspaceSpec | None = None,
    ) -> Handoff:
        """Give an idle session to another actor, who also gets a child session of it."""
        return self._hand_off(id, [arguments.actor(to)], expected_version, workspace)

    def broadcast(
        self,
        id: str,
        to: Iterable[Actor | str],
        *,
        expected_version: int,
        workspace: WorkspaceSpec | None = None,
    ) -> Handoff:
        """Give each recipient a child. The source awaits a merge until it is summarised."""
        recipients = [arguments.actor(who) for who in ([to] if isinstance(to, str) else to)]
        if len(recipients) < 2 or len(set(recipients)) < len(recipients):
            raise InvalidInputError("a broadcast needs two or more recipients, each named once")
        return self._hand_off(id, recipients, expected_version, workspace)

    def _hand_off(
        self, given: str, recipients: list[Actor], expected: int, workspace: WorkspaceSpec | None
    ) -> Handoff:
        place = self._context.require(given).warm()
        self._check_handoff(family.read(place), expected)  # rather than wait out a running turn
        with editing(self._context, place.id) as source:
            self._check_handoff(family.Member(place, source.digest()), expected)
            handoff_id, actor, several = ids.new_id(), source.state().traits.actor, recipients[1:]
            edge = Edge(source.id, ids.now(), "user_handoff", "pending", spawned_by=actor)
            children = [
                create.Child(
                    msgspec.structs.replace(
                        edge,
                        description=f"Handed to {who.id}",
                        group=handoff_id if several else None,
                    ),
                    who,
                    workspace=_numbered(workspace, number) if several else workspace,
                )
                for number, who in enumerate(recipients, 1)
            ]
            child_ids = tuple(child.id for child in children)
            handoff = Handoff(handoff_id, expected + 1, tuple(recipients), child_ids, actor)
            commit = source.fact("handoff", msgspec.to_builtins(handoff))
            create.bear(source, children, commit, writer=False)
        return handoff

    def _check_handoff(self, source: family.Member, expected: int) -> None:
        state, name = source.digest.whole().state, source.place.id
        status, actual = state.status, state.traits.owner_version
        if type(expected) is not int or actual != expected:
            raise VersionConflictError(
                f"session {name} is at owner version {actual}, not {expected!r}; read it again",
                reason="version",
                expected=expected,
                actual=actual,
            )
        if status != "idle":
            reason, why = _WHY_NOT_IDLE.get(status, (status, f"it is {status}"))
            raise RefusedError(f"session {name} cannot be handed off: {why}", reason=reason)
        working = family.children(self._context, source, only_open=True)
        if busy := tuple(child.place.id for child, edge in working if edge.kind != "user_handoff"):
            message = f"session {name} cannot be handed off: a child is pending ({busy[0]})"
            raise RefusedError(message, reason="child", blockers=busy)


def _numbered(spec: WorkspaceSpec | None, number: int) -> WorkspaceSpec | None:
    if spec is None or spec.label is None:
        return spec
    return msgspec.structs.replace(spec, label=f"{spec.label}-{number}")
