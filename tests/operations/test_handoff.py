"""Handoffs and broadcasts."""

import pytest

from namzu_store import (
    Actor,
    InvalidInputError,
    VersionConflictError,
    WorkspaceError,
    WorkspaceSpec,
)
from tests.support import branches, chat, git, output, python, run


def test_a_single_handoff(store, home, refuses):
    id = chat(store, actor="support")
    handoff = store.delegation.handoff(id, "billing", expected_version=0)
    store.delegation.handoff(id, Actor("bot", "agent"), expected_version=1)
    source, child = store.get(id), store.get(handoff.child_ids[0])
    assert (source.actor.id, source.owner_version, source.status) == ("bot", 2, "idle")
    assert source.previous_actors == (Actor("support"), Actor("billing"))
    assert (child.actor.id, child.edge.kind, child.edge.status) == (
        "billing",
        "user_handoff",
        "pending",
    )
    error = refuses("version", store.delegation.handoff, id, "x", expected_version=1)
    assert isinstance(error, VersionConflictError) and (error.expected, error.actual) == (1, 2)
    assert "Handed off to billing" in run(home, "show", id).stdout


def test_a_handoff_says_what_is_pending(store, refuses):
    with store.create_session() as session:
        turn = session.turn("go")
        child = turn.spawn("work")
        refuses("turn", store.delegation.handoff, session.id, "x", expected_version=0)
        turn.pause("ask")
        refuses("decision", store.delegation.handoff, session.id, "x", expected_version=0)
        session.resume_turn().complete()
        refuses("child", store.delegation.handoff, session.id, "x", expected_version=0)
        child.close()
        session.set_locked()
        refuses("locked", store.delegation.handoff, session.id, "x", expected_version=0)
        session.set_locked(False)
        assert store.delegation.handoff(session.id, "x", expected_version=0).owner_version == 1


def test_a_broadcast_awaits_a_merge_until_it_is_summarised(store, refuses):
    id = chat(store, actor="lead")
    refuses("width", store.delegation.broadcast, id, list("abcdefghi"), expected_version=0)
    with pytest.raises(InvalidInputError):
        store.delegation.broadcast(id, ["a", "a"], expected_version=0)
    handoff = store.delegation.broadcast(id, list("abcdef"), expected_version=0)
    assert [(c.actor.id, c.edge.group) for c in store.children(id)] == [
        (who, handoff.id) for who in "abcdef"
    ]
    assert (store.get(id).status, store.get(id).actor.id) == ("awaiting_merge", "lead")
    for session_id in (handoff.child_ids[0], id):
        with store.resume(session_id) as session:
            session.summarize("merged")
    assert (store.get(id).status, store.children(id)[0].edge.status) == ("idle", "idle")


@pytest.mark.slow
def test_of_twenty_processes_racing_for_a_handoff_one_wins(home, store):
    id = chat(store)
    code = """
store.delegation; print(); input()
try:
    store.delegation.handoff(sys.argv[2], str(os.getpid()), expected_version=0)
    print("won")
except namzu_store.VersionConflictError as error:
    print(error.expected, error.actual)
"""
    racers = [python(code, home, id, stdin=-1) for _ in range(20)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert sorted(output(racer) for racer in racers) == ["0 1"] * 19 + ["won"]
    assert len(store.children(id)) == len(store.sessions(children=True)) - 1 == 1


def test_a_broadcast_that_fails_midway_leaves_no_child_edge_or_workspace(store, repository):
    id = chat(store, cwd=repository)
    git(repository, "branch", "namzu/w-2/in-the-way")
    with pytest.raises(WorkspaceError):
        store.delegation.broadcast(
            id, ["a", "b"], expected_version=0, workspace=WorkspaceSpec(label="w")
        )
    assert [(s.id, s.owner_version) for s in store.sessions(children=True)] == [(id, 0)]
    assert (
        branches(repository) == ["namzu/w-2/in-the-way"]
        and len(git(repository, "worktree", "list").splitlines()) == 1
    )


def test_a_broadcast_killed_midway_shows_nothing_and_the_next_writer_clears_it_up(
    store, home, repository
):
    id = chat(store, cwd=repository)
    hook = repository / ".git/hooks/post-checkout"
    hook.write_text('#!/bin/sh\ncase "$PWD" in *w-2) kill -9 "$VICTIM";; esac\n')
    hook.chmod(0o755)
    code = """
os.environ["VICTIM"] = str(os.getpid())
store.delegation.broadcast(sys.argv[2], ["a", "b"], expected_version=0, workspace=namzu_store.WorkspaceSpec(label="w"))
"""
    assert python(code, home, id).communicate()[0] == "" and len(branches(repository)) == 2
    assert [(s.id, s.status) for s in store.sessions(children=True)] == [(id, "idle")]
    hook.unlink()
    store.resume(id).close()
    assert branches(repository) == [] and len(list(home.glob("projects/*/*.jsonl"))) == 1
    store.delegation.broadcast(
        id, ["a", "b"], expected_version=0, workspace=WorkspaceSpec(label="w")
    )
    assert branches(repository) == ["namzu/w-1", "namzu/w-2"]
