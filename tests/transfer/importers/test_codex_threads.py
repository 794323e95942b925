"""Codex's threads: forks, sub-agents, rollbacks, reverts, names, and files that grow."""

import json
import sys
from pathlib import Path

import pytest

from namzu_store.transfer import import_history
from tests.logs import new_id
from tests.support import contents
from tests.transcripts import counts, facts, write
from tests.transfer.importers import checks
from tests.transfer.importers.checks import total
from tests.transfer.importers.rollouts import Rollout, busy, imported

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TURN_IDS = {
    "timed": {},
    "random": {"turn_id": lambda _: new_id()},
    "no": {"turn_id": lambda _: None},
}


def context(store, rollout):
    return contents(store.messages(rollout.id))


@pytest.mark.parametrize("parent_is_there", [True, False])
@pytest.mark.parametrize("turn_ids", TURN_IDS)
@pytest.mark.parametrize("link", ["forked_from_id", "parent_thread_id", None])
def test_copied_history_counts_once_and_makes_no_title(store, link, turn_ids, parent_is_there):
    parent = Rollout(**TURN_IDS[turn_ids]).turn("one").call("c").turn("two")
    child = Rollout(60, **TURN_IDS[turn_ids], **{link: parent.id} if link else {})
    child.copy(parent).turn("three")
    session = imported(store, *[parent.turn("later")] * parent_is_there, child)
    assert (session.title, session.tokens) == ("three", 100)
    assert context(store, child) == ["one", "ONE", None, "two", "TWO", "three", "THREE"]
    totals = [total(store, field) for field in ("turns", "tool_calls", "tokens")]
    assert totals == ([4, 1, 400] if parent_is_there else [1, 0, 100])
    assert (session.parent_id is not None) == (link == "parent_thread_id")


def test_a_replay_after_a_turn_of_its_own_is_not_counted(store):
    parent = Rollout().turn("one").turn("two")
    fork = Rollout(60, forked_from_id=parent.id).start().count(100, 100).count(200, 100)
    fork.total = 200
    fork.turn("own").count(100, 100).count(200, 100).copy(parent)
    fork.total = 300
    assert imported(store, parent, fork.turn("more")).tokens == 200
    assert total(store, "turns") == 4


def test_a_sub_agent_whose_totals_equal_its_parents_is_counted(store):
    parent = Rollout().turn("one")
    child = Rollout(60, source={"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}})
    assert imported(store, parent, child.turn("task")).tokens == 100


HEADER = "Message Type: NEW_TASK\nTask name: /root/counter\nSender: /root\nPayload:\n"
MAIL = {"author": "/root", "recipient": "/root/counter", "content": "Count", "trigger_turn": True}
SEALED = [{"type": "input_text", "text": HEADER}, {"type": "encrypted_content", "encrypted_content": "x"}]  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "payload", "title"),
    [
        ("inter_agent_communication", MAIL, "Count"),
        ("response_item", {"role": "assistant", "content": json.dumps(MAIL)}, "Count"),
        ("response_item", {"type": "agent_message", "content": HEADER + "Count"}, "Count"),
        ("response_item", MAIL | {"type": "agent_message", "content": SEALED}, "counter"),
    ],
)
def test_a_sub_agents_task_is_its_prompt_and_its_answer_is_context(store, kind, payload, title):
    parent = Rollout().turn("one").add("inter_agent_communication_metadata", trigger_turn=False)
    parent.item("agent_message", author="/root/counter", recipient="/root", content="Seven")
    child = Rollout(60, parent_thread_id=parent.id).start().add(kind, **payload).answer()
    session = imported(store, parent, child)
    assert (session.title, session.turns, store.get(parent.id).turns) == (title, 1, 1)


def test_a_rollback_takes_the_turn_and_its_context_out_but_is_still_paid_for(store):
    rollout = Rollout().say("developer", "rules").turn("one").say("developer", "<model_switch>")
    session = imported(store, rollout.turn("two").roll_back(1).roll_back(0).turn("three"))
    assert context(store, rollout) == ["rules", "one", "ONE", "three", "THREE"]
    assert (session.turns, session.tokens) == (3, 300)
    imported(store, rollout.roll_back(9))
    assert context(store, rollout) == ["rules"]


def test_a_rollback_after_a_compaction_keeps_the_summary(store):
    rollout = Rollout().turn("one").compact("one", "short").turn("two").roll_back(1)
    imported(store, rollout)
    assert context(store, rollout) == ["one", "short"]
    imported(store, rollout.roll_back(1))
    assert context(store, rollout) == ["one"]


def test_an_early_compaction_keeps_the_prompts(store):
    rollout = Rollout().say("user", "<environment_context>").turn("one").turn("two")
    imported(store, rollout.add("compacted", message="short").turn("three"))
    assert context(store, rollout) == ["one", "two", "short", "three", "THREE"]


@pytest.mark.parametrize("compacts", [False, True])
@pytest.mark.parametrize("in_steps", [False, True])
def test_a_revert_goes_on_in_another_file(store, compacts, in_steps):
    first = Rollout().turn("one")
    place = first.place()
    first.turn("taken back")
    if compacts:
        first.compact("short")
    if in_steps:
        imported(store, first)
    second = first.go_on(place).count(100, 100).turn("two")
    assert imported(store, first, second).tokens == 300
    assert context(store, first) == ["one", "ONE", "two", "TWO"]
    third = second.go_on(second.place()).turn("three")
    imported(store, third)
    assert context(store, first) == ["one", "ONE", "two", "TWO", "three", "THREE"]
    assert imported(store, third.go_on((None, 0)).turn("anew")).tokens == 500
    assert context(store, first) == ["anew", "ANEW"]


def test_a_fork_that_only_points_to_its_history_has_it(store):
    first = Rollout().turn("one")
    fork = first.go_on(first.place(), id=new_id(), forked_from_id=first.id).turn("two")
    again = fork.go_on(fork.place(), id=new_id(), forked_from_id=fork.id).turn("three")
    first.turn("later").save("codex/archived_sessions"), fork.turn("later").save()
    import_history(store, "codex", again.save())
    (session,) = store.sessions()
    assert (session.title, session.tokens, total(store, "turns")) == ("three", 100, 1)
    assert context(store, again) == ["one", "ONE", "two", "TWO", "three", "THREE"]


def test_a_missing_base_is_reported_and_the_rest_is_read(store):
    first = Rollout().turn("one")
    first.go_on(first.place()).turn("two").save()
    (problem,) = import_history(store, "codex", "codex").unreadable
    assert first.id in problem.detail and store.get(first.id).tokens == 100


def test_a_rollout_that_is_moved_copied_or_compressed_adds_nothing(store):
    rollout = Rollout().turn("one").turn("two").roll_back(1).turn("three")
    before = facts(store, imported(store, rollout).id)
    rollout.save("codex/archived_sessions", lines=10)
    assert counts(import_history(store, "codex", "codex")) == (0, 0, 1, 0)
    plain = rollout.save()
    rollout.save("codex/archived_sessions").unlink()
    Path(f"{plain}.zst").write_bytes(zstd.compress(plain.read_bytes())), plain.unlink()
    assert counts(import_history(store, "codex", "codex")) == (0, 0, 1, 0)
    assert facts(store, rollout.id) == before


@pytest.mark.parametrize("end", [b"", b"not zstd", zstd.compress(b"{}" * 99)[:-4]])
def test_a_compressed_rollout_is_read_as_far_as_it_is_whole(store, end):
    plain = (rollout := Rollout().turn("one")).save()
    Path(f"{plain}.zst").write_bytes(zstd.compress(plain.read_bytes()) + end), plain.unlink()
    assert counts(import_history(store, "codex", "codex")) == (1, 0, 0, bool(end))
    assert context(store, rollout) == ["one", "ONE"]


def long_rollout(turns):
    rollout = Rollout()
    for number in range(turns):
        rollout.turn(f"{number} " + "walrus " * 1000)
    return rollout


def test_a_rename_reads_no_rollout_again(store, long_logs):
    renamed, other = long_rollout(60), long_rollout(60)
    imported(store, renamed, other)
    names = [{"id": renamed.id, "thread_name": name} for name in ("Old", "Cart totals")]
    write("codex/session_index.jsonl", names)
    assert checks.bytes_to_import(store, "codex") < other.save().stat().st_size / 4
    assert store.get(renamed.id).title == "Cart totals"


def test_one_more_line_costs_the_same_in_a_long_rollout(store, long_logs):
    costs = []
    for turns in (10, 200):
        rollout = long_rollout(turns).roll_back(1).turn("more")
        imported(store, rollout)
        rollout.say("user", "one more").save()
        costs.append(checks.bytes_to_import(store, "codex"))
        assert context(store, rollout)[-3:] == ["more", "MORE", "one more"]
    assert costs[1] < 1.2 * costs[0]


@pytest.mark.slow
def test_importing_line_by_line_gives_what_one_import_does(store, either_reading):
    checks.assert_steps_equal_fresh_imports(store, "codex", busy())
