"""Hands an idle session to another actor, or to several, each of whom gets a child."""

import msgspec

from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.errors import RefusedError, VersionConflictError
from namzu_store.format import ids
from namzu_store.model import Actor, Edge, Handoff, WorkspaceSpec
from namzu_store.operations import children

_WHY_NOT_IDLE = {
    "active": ("turn", "a turn is open"),
    "awaiting_hitl": ("decision", "a decision is pending"),
}


def hand_off(
    home: Home,
    place: Place,
    recipients: list[Actor],
    expected: int,
    workspace: WorkspaceSpec | None,
) -> Handoff:
    _check(home, family.read(place), expected)  # rather than wait out a running turn
    with home.journals.editing(place.id) as source:
        _check(home, family.of(source), expected)
        handoff_id, actor, several = ids.new_id(), source.state().traits.actor, recipients[1:]
        edge = Edge(source.id, ids.now(), "user_handoff", "pending", spawned_by=actor)
        planned = [
            children.Child(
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
        child_ids = tuple(child.id for child in planned)
        handoff = Handoff(handoff_id, expected + 1, tuple(recipients), child_ids, actor)
        commit = source.fact("handoff", msgspec.to_builtins(handoff))
        children.make(home, source, planned, commit, writer=False)
    return handoff


def _check(home: Home, source: family.Member, expected: int) -> None:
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
    working = family.children(home, source, only_open=True)
    if busy := tuple(child.place.id for child, edge in working if edge.kind != "user_handoff"):
        message = f"session {name} cannot be handed off: a child is pending ({busy[0]})"
        raise RefusedError(message, reason="child", blockers=busy)


def _numbered(spec: WorkspaceSpec | None, number: int) -> WorkspaceSpec | None:
    if spec is None or spec.label is None:
        return spec
    return msgspec.structs.replace(spec, label=f"{spec.label}-{number}")
