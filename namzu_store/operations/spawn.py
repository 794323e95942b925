"""A child's start and end, as its parent's log records them."""

from contextlib import suppress
from functools import partial
from typing import Any

from namzu_store import values
from namzu_store.engine import family
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.writer import Writer
from namzu_store.errors import NamzuError, StorageError
from namzu_store.format import drafts, ids, rules
from namzu_store.log import disk, layout
from namzu_store.model import CompletionMode, Deliverable, Edge, FailureMode
from namzu_store.operations import children


def describe(
    parent: Journal,
    description: str,
    follows_up: Deliverable | None,
    modes: tuple[FailureMode, CompletionMode],
    tool_call_id: str | None,
) -> Edge:
    return Edge(
        parent.id,
        ids.now(),
        "intervention" if follows_up else "agent_spawn",
        description=description,
        spawned_by=parent.state().traits.actor,
        tool_call_id=tool_call_id,
        failure_mode=modes[0],
        completion_mode=modes[1],
        follows_up=follows_up,
    )


def spawn(home: Home, parent: Journal, child: children.Child) -> Writer:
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
        (journal,) = children.make(home, parent, [child], commit, writer=True)
    if child.turn_id:
        _write_meta(journal, "running")
    return Writer(home, journal, partial(_end, home))


def give_up(home: Home, parent: Journal, child_id: str) -> None:
    """A child whose writer never reached the caller would count against the width for ever."""
    if child := home.journals.of_writers.get(child_id):
        child.close()
    with suppress(NamzuError), parent.lock:  # the caller is told of the first failure
        if child_id in parent.digest().facts["edge"]:
            parent.write(family.edge_ended(parent, child_id, failed=True))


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


def _is_at_work(home: Home, journal: Journal) -> bool:
    """Whether the session was spawned, and its parent still waits for it."""
    with journal.read() as log:  # to spare a root the reading of its whole log
        start = log.start()
        if not (start and start.parent) and not any("claim" in fact for fact in log.first_facts()):
            return False
    member = family.of(journal)
    claim = member.state.claim
    if claim is None or claim.mode == "linked" or claim.edge.kind == "user_handoff":
        return False
    edge, parent = family.parent_of(home, member)
    return bool(edge and parent and edge.status == "active")


def end_if_resumed(home: Home, journal: Journal, failed: bool) -> None:
    """A child that paused, or whose writer died, ends with the writer that ends that turn."""
    if journal.mark.id is None and _is_at_work(home, journal):
        _end(home, journal, failed)


def _end(home: Home, journal: Journal, failed: bool) -> None:
    """A child that waits on a decision has not ended."""
    state = journal.state()
    if journal.mark.phase == "paused" or state.claim is None:
        return
    last, spawned = state.totals.last, _first_record(journal).get("parent")
    turn_id = spawned.get("turnId") if isinstance(spawned, dict) else None
    status = "failed" if failed or (last and last.status in ("failed", "open")) else "completed"
    try:
        with home.journals.editing(state.claim.edge.parent_id, wait=0) as parent:
            if turn_id and "child_session_ended" in rules.ACCEPTS[parent.mark.phase]:
                record = drafts.record(
                    "child_session_ended",
                    turn_id if parent.mark.id == turn_id else None,
                    childSessionId=journal.id,
                    status=status,
                    **state.totals.spent.payload(),
                )
            else:
                record = family.edge_ended(parent, journal.id, failed=status == "failed")
            parent.write(record)
    except NamzuError:  # the parent cannot take it now, and the child's own word counts too
        outcome = "failed" if status == "failed" else "succeeded"
        journal.write(journal.fact("session", {"ended": outcome}))
    if turn_id and state.claim.edge.description:
        _write_meta(journal, status)
