import json

import pytest

from namzu_store import DamagedDataError, MutationNotApplicableError, NotFoundError, ToolResponse
from tests.support import contents, files_of, run, say


@pytest.fixture
def worked(store):
    with store.create_session(title="Pay") as session:
        with session.turn("first") as turn:
            for _ in range(3):
                turn.add_message(say("thinking"))
            old = turn.checkpoint()
        turn = session.turn("pay both")
        calls = [{"id": id, "function": {"name": "pay", "arguments": "{}"}} for id in "ab"]
        turn.add_message(say("paying", toolCalls=calls))
        turn.tool_result("a", "declined", is_error=True)
        turn.tool_result(turn.tool_call("pay", call_id="a"), "paid")
        point = turn.checkpoint({"step": 2})
        turn.add_message(say("after the checkpoint"))
    return session.id, old, point


def test_checkpoints_are_listed_read_and_pruned(store, home, worked):
    id, old, point = worked
    assert store.replay.checkpoints(id) == [old, point]
    assert store.replay.checkpoint(id) == point and point.state == {"step": 2}
    assert old.id in run(home, "checkpoints", id).stdout
    with store.resume(id) as session:
        assert session.prune_checkpoints(keep=1) == [old.id]
    assert (
        store.replay.checkpoints(id) == [point] and not store.files(id).checkpoint(old.id).exists()
    )
    with pytest.raises(NotFoundError):
        store.replay.checkpoint(id, old.id)


@pytest.mark.parametrize("harm", [b"", b"{}", None])
def test_a_damaged_checkpoint_is_an_error_naming_the_file_in_a_listing_too(store, worked, harm):
    id, old, _ = worked
    file = store.files(id).checkpoint(old.id)
    file.unlink() if harm is None else file.write_bytes(harm)
    with pytest.raises(DamagedDataError, match=file.name):
        store.replay.checkpoints(id)


def test_a_checkpoint_whose_budget_is_not_finite_is_damaged(home, reader):
    import hashlib

    from tests.logs import Log, new_id

    log, id = Log(home), new_id()
    log.start("go")
    through = {"throughSeq": log.seq, "throughSha256": log.prev["sha256"]}
    document = {
        "v": 1,
        "checkpointId": id,
        "sessionId": log.id,
        "turnId": log.turn_id,
        "iteration": 1,
    }
    document |= {
        "tokenUsage": {},
        "costInfo": {},
        "review": {},
        "turnCreatedAt": "",
        "createdAt": "",
    }
    text = json.dumps(document | through | {"guards": {"iteration": 1, "elapsedMs": 0}}).replace(
        ": 0}", ": 1e999}"
    )
    (folder := log.path.with_suffix("") / "checkpoints").mkdir(parents=True)
    (folder / f"{id}.json").write_text(text)
    log.add(
        "checkpoint_written",
        checkpointId=id,
        docSha256=hashlib.sha256(text.encode()).hexdigest(),
        **through,
    )
    with pytest.raises(DamagedDataError, match="elapsedMs"):
        reader.replay.checkpoints(log.id)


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
