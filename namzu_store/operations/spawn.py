"""A child's start and end, as its parent's log records them."""

import os
from contextlib import suppress
from typing import Any

from namzu_store import values
from namzu_store.errors import NamzuError, StorageError
from namzu_store.format import drafts, ids, rules
from namzu_store.format.chain import Draft
from namzu_store.log import disk, layout, lease
from namzu_store.model import Edge
from namzu_store.operations import create
from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal, editing


def spawn(parent: Journal, child: create.Child) -> Journal:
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
        (journal,) = create.bear(parent, [child], commit, writer=True)
    journal.context = parent.context
    if child.turn_id:
        _write_meta(journal, "running")
    return journal


def give_up(parent: Journal, child_id: str) -> None:
    """A child whose writer never reached the caller would count against the width for ever."""
    if child := parent.context.shared.journals.get(child_id):
        child.close()
    with suppress(NamzuError), parent.lock:  # the caller is told of the first failure
        if child_id in parent.digest().facts["edge"]:
            parent.write(_edge_ended(parent, child_id, failed=True))


def _first_record(child: Journal) -> dict[str, Any]:
    with child.read() as log:
        return log.fields_at(0)


def _write_meta(child: Journal, status: str) -> None:
    """A copy for people and the SDK's tools. The log wins, so failing to write it is no error."""
    with suppress(OSError, StorageError):
        claim, started = child.state().claim, _first_record(child)
        if claim is None:
            return
        meta = {
            "v": 1,
            "kind": "child-session",
            "sessionId": child.id,
            "parentSessionId": claim.edge.parent_id,
            "parentTurnId": started["parent"].get("turnId"),
            "rootSessionId": claim.root_id,
            "depth": claim.depth,
            "toolCallId": claim.edge.tool_call_id,
            "agentType": started["agent"]["name"],
            "description": claim.edge.description,
            "status": status,
            "createdAt": claim.edge.spawned_at,
        }
        ended = {} if status == "running" else {"endedAt": ids.now()}
        disk.replace(layout.child_meta(child.path), [values.dumps(meta | ended)], durable=False)


def is_at_work(journal: Journal) -> bool:
    """Whether the session was spawned, and its parent still waits for it."""
    with journal.read() as log:  # to spare a root the reading of its whole log
        start = log.start()
        if not (start and start.parent) and not any("claim" in fact for fact in log.first_facts()):
            return False
    member = family.Member(Place(journal.id, journal.path, journal.slug), journal.digest())
    claim = member.state.claim
    if claim is None or claim.mode == "linked" or claim.edge.kind == "user_handoff":
        return False
    edge, parent = family.parent_of(journal.context, member)
    return bool(edge and parent and edge.status == "active")


def end(journal: Journal, *, failed: bool) -> None:
    """A child that waits on a decision has not ended."""
    state = journal.state()
    if journal.mark.phase == "paused" or state.claim is None:
        return
    last, spawned = state.totals.last, _first_record(journal).get("parent")
    turn_id = spawned.get("turnId") if isinstance(spawned, dict) else None
    status = "failed" if failed or (last and last.status in ("failed", "open")) else "completed"
    try:
        with editing(journal.context, state.claim.edge.parent_id, wait=0) as parent:
            if turn_id and "child_session_ended" in rules.ACCEPTS[parent.mark.phase]:
                record = drafts.record(
                    "child_session_ended",
                    turn_id if parent.mark.id == turn_id else None,
                    childSessionId=journal.id,
                    status=status,
                    **state.totals.spent.payload(),
                )
            else:
                record = _edge_ended(parent, journal.id, failed=status == "failed")
            parent.write(record)
    except NamzuError:  # the parent cannot take it now, and the child's own word counts too
        outcome = "failed" if status == "failed" else "succeeded"
        journal.write(journal.fact("session", {"ended": outcome}))
    if turn_id and state.claim.edge.description:
        _write_meta(journal, status)


def _edge_ended(parent: Journal, child_id: str, *, failed: bool) -> Draft:
    return parent.fact("edge", {"child_id": child_id, "status": "failed" if failed else "idle"})


def open_children(parent: Journal) -> list[tuple[family.Member, Edge]]:
    member = family.Member(Place(parent.id, parent.path, parent.slug), parent.digest())
    return list(family.children(parent.context, member, only_open=True))


def lost_with_turn(parent: Journal) -> list[Draft]:
    """Children that died with an interrupted turn would otherwise count against the width."""
    if not os.path.isdir(layout.children_folder(parent.path)):
        return []
    with disk.reporting("read the children of", parent.path):
        return [
            _edge_ended(parent, child.place.id, failed=True)
            for child, edge in open_children(parent)
            if edge.tool_call_id
            and child.state.status != "awaiting_hitl"
            and lease.live_fence(child.place.path) is None
        ]
