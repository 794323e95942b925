"""Codex's transcripts."""

import shutil

import pytest

from namzu_store.transfer import import_history
from tests.support import contents, run, sample
from tests.transcripts import Codex, counts, write


def test_the_codex_sample(store, home, tmp_path):
    sample("other-agents/codex", tmp_path / "HOME/.codex")
    run(home, "import", "codex")
    (s,) = store.sessions(children=True)
    assert (s.title, s.turns, s.tool_calls, s.tokens, s.cost) == (
        "Why does the cart ignore quantities?",
        2,
        1,
        3000,
        None,
    )
    assert len(store.search("walrus")) == 1 and s.model == "mock-model"


@pytest.mark.parametrize("parent_is_there", [True, False])
def test_codex_history_copied_from_a_parent_is_not_charged_again(store, parent_is_there):
    parent = Codex().turn("one").turn("two")
    fork = Codex(20, forked_from_id=parent.id).inherit(parent).turn("three")
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
    helper = Codex(30, source=spawned).inherit(parent).turn("four")
    for rollout in (fork, helper, *[parent] * parent_is_there):
        file = rollout.save("source")
    import_history(store, "codex", "source")
    assert [(store.get(r.id).turns, store.get(r.id).tokens) for r in (fork, helper)] == [
        (3, 100)
    ] * 2
    assert store.get(helper.id).parent_id == store.get(fork.id).forked_from.session_id
    shutil.move(file, write("source/archived_sessions/x", []).parent)
    assert counts(import_history(store, "codex", "source")) == (0, 0, 2 + parent_is_there, 0)


def test_codex_rollbacks_and_compactions_move_the_fold(store):
    rollout = Codex().turn("one").turn("two")
    rollout.add("event_msg", type="thread_rolled_back", num_turns=1)
    rollout.save("source")
    import_history(store, "codex", "source")
    assert "two" not in contents(store.messages(rollout.id)) and store.get(rollout.id).tokens == 200
    rollout.add("compacted", message="in short")
    rollout.save("source")
    import_history(store, "codex", "source")
    assert contents(store.messages(rollout.id)) == ["in short"]
