"""Checkpoints and their state."""

import json

import pytest

from namzu_store import DamagedDataError, NotFoundError
from tests.logs import Log, new_id
from tests.support import run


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


def test_any_checkpoint_state_comes_back_equal(store):
    states = [None, 0, False, "", [], {}, [1, None], {"task": 7}, {"namzu_store.state": 1}]
    with store.create_session("/work") as session, session.turn("go") as turn:
        made = [turn.checkpoint(state) for state in states]
        file = store.files(session.id).log.with_suffix("") / f"checkpoints/{made[-1].id}.json"
        states.append(json.loads(file.read_text())["workingState"])
        turn.checkpoint(states[-1])
    assert repr([found.state for found in store.replay.checkpoints(session.id)]) == repr(states)
