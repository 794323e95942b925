"""A child's start and end, as its parent's log records them."""

from contextlib import suppress

from namzu_store.errors import NamzuError
from namzu_store.format import drafts, ids, rules, values
from namzu_store.format.chain import Draft
from namzu_store.log import disk, layout, lease
from namzu_store.model import Edge
from namzu_store.sessions import births, family
from namzu_store.sessions.context import Place
from namzu_store.sessions.journal import Journal, editing


def spawn(parent: Journal, child: births.Child) -> Journal:
    edge = child.edge
    if child.turn_id:
        commit = drafts.record(
            "child_session_spawned",
            child.turn_id,
            childSessionId=child.id,
            toolCallId=edge.tool_call_id,
            kind=edge.kind,
            description=edge.description,
            path=layout.child_in_folder(child.id),
        )
    else:
        commit = parent.fact("edge", {"child_id": child.id, "status": "active", "removed": False})
    with parent.lock:
        parent.appender.require_open()
        rules.after(parent.mark, commit.type, commit.turn_id)
        (journal,) = births.bear(parent, [child], commit, writer=True)
    if child.turn_id:
        _write_meta(journal, child.turn_id, child.agent, "running")
    return journal


def _write_meta(child: Journal, turn_id: str, agent: str, status: str) -> None:
    """A copy for people and the SDK's tools. The log wins, so failing to write it is no error."""
    with suppress(OSError, NamzuError):
        claim = child.state().claim
        assert claim
        meta = {
            "v": 1,
            "kind": "child-session",
            "sessionId": child.id,
            "parentSessionId": claim.edge.parent_id,
            "parentTurnId": turn_id,
            "rootSessionId": claim.root_id,
            "depth": claim.depth,
            "toolCallId": claim.edge.tool_call_id,
            "agentType": agent,
            "description": claim.edge.description,
            "status": status,
            "createdAt": claim.edge.spawned_at,
        }
        ended = {} if status == "running" else {"endedAt": ids.now()}
        disk.replace(layout.child_meta(child.path), [values.dumps(meta | ended)], durable=False)


def end(journal: Journal, child: births.Child, *, failed: bool) -> None:
    """A child that waits on a decision has not ended."""
    if journal.mark.phase == "paused":
        return
    state = journal.state()
    last = state.totals.last
    status = "failed" if failed or (last and last.status in ("failed", "open")) else "completed"
    try:
        with editing(journal.context, child.edge.parent_id, wait=0) as parent:
            if child.turn_id and "child_session_ended" in rules.ACCEPTS[parent.mark.phase]:
                turn_id = child.turn_id if parent.mark.id == child.turn_id else None
                spent = state.totals.spent.payload()
                parent.write(
                    drafts.record(
                        "child_session_ended",
                        turn_id,
                        childSessionId=child.id,
                        status=status,
                        **spent,
                    )
                )
            else:
                parent.write(_edge_ended(parent, child.id, failed=status == "failed"))
    except NamzuError:
        outcome = "failed" if status == "failed" else "succeeded"
        journal.write(journal.fact("session", {"ended": outcome}))
    if child.turn_id:
        _write_meta(journal, child.turn_id, child.agent, status)


def _edge_ended(parent: Journal, child_id: str, *, failed: bool) -> Draft:
    return parent.fact("edge", {"child_id": child_id, "status": "failed" if failed else "idle"})


def open_children(parent: Journal) -> list[tuple[family.Member, Edge]]:
    member = family.Member(Place(parent.id, parent.path, parent.slug), parent.digest())
    return list(family.children(parent.context, member, only_open=True))


def lost_with_turn(parent: Journal) -> list[Draft]:
    """Children that died with an interrupted turn would otherwise count against the width."""
    if layout.SUBAGENTS not in parent.appender.seen.names:
        return []
    return [
        _edge_ended(parent, child.place.id, failed=True)
        for child, edge in open_children(parent)
        if edge.tool_call_id
        and child.state.status != "awaiting_hitl"
        and lease.live_fence(child.place.path) is None
    ]
