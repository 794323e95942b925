"""Replaying and forking a session."""

import pytest

from namzu_store import MutationNotApplicableError, ToolResponse
from tests.support import contents, files_of, run, say


def test_completed_tools_has_the_last_attempt(store, worked):
    id, old, _ = worked
    (done,) = store.replay.completed_tools(id).values()
    assert (done.call_id, done.name, done.result, done.is_error) == ("a", "pay", "paid", False)
    assert store.replay.completed_tools(id, old.turn_id) == {}


def test_preparing_a_replay_only_reads(store, home, worked):
    id, _, point = worked
    before, answer = files_of(home), ToolResponse("b", "injected")
    replay = store.replay.prepare(id, mutations=[answer])
    assert contents(replay.messages)[-3:] == ["declined", "paid", "injected"]
    assert (replay.checkpoint, replay.attribution.mutations) == (point, (answer,))
    emergency = store.replay.prepare(id, "emergency", mutations=[answer])
    assert contents(emergency.messages)[-2:] == ["injected", "after the checkpoint"]
    with pytest.raises(MutationNotApplicableError) as error:
        store.replay.prepare(id, mutations=[ToolResponse("a", "again")])
    assert (error.value.pending, files_of(home)) == (["b"], before)


def test_a_fork_outlives_its_source(store, home, worked):
    id, _, point = worked
    expected = store.replay.prepare(id, mutations=[ToolResponse("b", "x" * (5 << 20))])
    fork = store.replay.fork(id, point.id, mutations=expected.attribution.mutations)
    early = run(home, "fork", id, "--at", "#5", "--title", "Early").stdout.strip()
    store.delete(id)
    assert store.messages(fork) == expected.messages
    assert contents(store.messages(early)) == ["first", "thinking"]
    found = store.get(fork)
    assert (found.forked_from.checkpoint_id, found.title, found.turns, found.tokens) == (
        point.id,
        "Pay",
        2,
        0,
    )


def test_going_back_does_not_bring_back_what_a_guardrail_removed(store):
    with store.create_session() as session, session.turn("password?") as turn:
        leak = turn.add_message(say("hunter2"))
        turn.checkpoint()
        session.replace_message(leak, say("no"), reason="guardrail_blocked")
    store.replay.fork(session.id, "latest")
    store.replay.fork(session.id, at_message=leak)
    assert store.search("hunter2") == []
