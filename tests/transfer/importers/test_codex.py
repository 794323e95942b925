"""Codex's rollouts: what a line means. `test_codex_threads.py` has what spans lines and files."""

import json

import pytest

from namzu_store.dialects.text import displayed
from namzu_store.transfer import import_history
from tests.support import contents, run, sample
from tests.transcripts import write
from tests.transfer.importers import checks
from tests.transfer.importers.checks import total
from tests.transfer.importers.rollouts import Rollout, busy, imported, usage

WRAPPER = "# Context from my IDE setup:\n\n## Active file: cart.py\n\n## My request for Codex:\n"


def test_the_codex_sample(store, home, tmp_path):
    sample("other-agents/codex", tmp_path / "HOME/.codex")
    run(home, "import", "codex")
    (s,) = store.sessions(children=True)
    assert s.title == "Why does the cart ignore quantities?"
    assert (s.turns, s.tool_calls, s.tokens, s.cost) == (2, 1, 3000, None)
    assert len(store.search("walrus")) == 1 and s.model == "mock-model"


@pytest.mark.parametrize(
    "blocks",
    [
        [WRAPPER + "Why?\n"],
        [WRAPPER, "Why?"],
        [WRAPPER + "a selection\n## My request for Codex:\nWhy?"],
        ["# Files mentioned by the user:\n\n## a.png\n\n## My request for Codex:\nWhy?"],
        ["<environment_context>x</environment_context>\nWhy?"],
        ["<image name=[Image #1]>", "</image>", "Why?"],
    ],
)
def test_the_prompt_is_what_was_typed_and_the_wrapper_is_context(store, blocks):
    rollout = Rollout().start().say("user", *blocks).answer().start().say("user", *blocks).answer()
    session = imported(store, rollout)
    assert (session.title, session.turns) == ("Why?", 2)
    assert contents(store.messages(session.id))[1::3] == ["Why?", "Why?"]


def test_a_wrapper_is_in_the_turn_of_its_prompt(store):
    rollout = Rollout().turn(WRAPPER + "one")
    rollout.second += 600
    first, second = store.turns(imported(store, rollout.turn(WRAPPER + "two")).id)
    assert first.ended_at[:16] < second.started_at[:16]


@pytest.mark.parametrize(
    "added",
    [
        '<hook_prompt hook_run_id="1">Go on</hook_prompt>',
        '<codex_internal_context source="goal">x</codex_internal_context>',
        "# AGENTS.md instructions for /shop\n\n<INSTRUCTIONS>x</INSTRUCTIONS>",
        "<external_browser>x</external_browser>",
        "Warning: apply_patch was requested via shell.",
    ],
)
def test_what_codex_adds_starts_no_turn(store, added):
    session = imported(store, Rollout().say("user", added).turn("one").say("user", added))
    assert (session.title, session.turns) == ("one", 1)


def test_a_block_that_codex_labels_as_its_own_is_context(store):
    notes = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": ["new.thing"]}}
    assert imported(store, Rollout().say("user", "<new>", **notes).turn("one")).title == "one"


def test_a_prompt_that_only_looks_like_a_wrapper_stays_whole(store):
    prompt = "<skills> is misspelt under\n## My notes"
    assert contents(store.messages(imported(store, Rollout().turn(prompt)).id))[0] == prompt


@pytest.mark.parametrize(
    ("output", "fails"),
    [
        (json.dumps({"output": "", "metadata": {"exit_code": 2}}), True),
        (json.dumps({"output": "Exit code: 1", "metadata": {"exit_code": 0}}), False),
        ("Exit code: 127\nWall time: 0 seconds\nOutput:\n", True),
        ("Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code -1\nOutput:\n", True),
        ("Wall time: 1 seconds\nProcess exited with code 0\nOutput:\nExit code: 1", False),
        ("Wall time: 1 seconds\nProcess running with session ID 4\nOutput:\n", False),
        ("Wall time: 1.4 seconds\naborted by user", True),
        ("failed in sandbox MacosSeatbelt with execution error: denied", True),
        ("patch rejected by user", True),
        ("apply_patch verification failed: no such lines", True),
        ("unsupported call: nosuch", True),
        ([{"type": "input_text", "text": "Script failed\nrun is not defined"}], True),
        ([{"type": "input_text", "text": "Script completed\nScript failed"}], False),
        ({"content": "no", "success": False}, True),
        (json.dumps({"content": [], "isError": True}), True),
        ("Plan updated", False),
    ],
)
def test_an_output_tells_of_a_failure(store, output, fails):
    imported(store, Rollout().turn("one").call("c").output("c", output))
    assert (total(store, "tool_calls"), total(store, "tool_errors")) == (1, fails)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "item_completed", "item": {"type": "FileChange", "id": "c", "status": "declined"}},
        {"type": "exec_command_end", "call_id": "c", "exit_code": 3},
        {"type": "patch_apply_end", "call_id": "c", "success": False},
        {"type": "mcp_tool_call_end", "call_id": "c", "result": {"Err": "gone"}},
        {"type": "mcp_tool_call_end", "call_id": "c", "result": {"Ok": {"isError": True}}},
    ],
)
def test_an_event_tells_of_a_failure(store, event):
    rollout = Rollout().turn("one").call("c").call("d").add("event_msg", **event)
    session = imported(store, rollout.output("d", "fine").output("c", "hm"))
    assert [body.get("isError") for body in store.messages(session.id)[-2:]] == [None, True]


def test_hosted_tools_are_tool_calls(store):
    rollout = Rollout().turn("one")
    rollout.item("web_search_call", status="completed", action={"query": "walrus"})
    rollout.item("web_search_call", id="ws", status="failed")
    rollout.item("image_generation_call", id="ig", revised_prompt="a seal", result="QUJD")
    rollout.item("tool_search_call", call_id=None, arguments={"query": "mail"})
    rollout.item("tool_search_output", call_id=None, tools=[{"name": "pigeon"}])
    rollout.call("m", "lookup", namespace="mcp__docs")
    imported(store, rollout)
    assert {row.key: (row.tool_calls, row.tool_errors) for row in store.stats(by="tool")} == {
        "web_search": (2, 1),
        "image_generation": (1, 0),
        "tool_search": (1, 0),
        "mcp__docs__lookup": (1, 0),
    }
    assert [len(store.search(word)) for word in ("walrus", "seal", "pigeon", "QUJD")] == [
        1,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("counts", "tokens"),
    [
        ([(10, 10), (10, 10), (30, 20), (30, 0)], 30),  # repeats
        ([(10, 10), (60, 20)], 60),  # an event is missing
        ([(10, 10), (20, 10), (10, 10), (20, 10)], 40),  # the total starts again
        ([(10, 10), (90, 90), (20, 10), (100, 10), (30, 10)], 130),  # two totals
        ([(10, 10, "a"), (500, 20, "b"), (10, 10, "a"), (20, 10, "a")], 40),
        ([(10, 10, "a"), (10, 10, "b"), (30, 20, "a"), (30, 20, "b")], 30),  # one, under two limits
        ([(10, 0), (25, 0)], 25),  # no last call
    ],
)
def test_running_totals_give_each_call_once(store, counts, tokens):
    rollout = Rollout().start().say("user", "one")
    for count in counts:
        rollout.say("assistant", "ok").count(*count)
    assert imported(store, rollout).tokens == tokens


def test_a_compaction_that_no_running_total_has_is_counted(store):
    rollout = Rollout(with_records=True).turn("one")
    rollout.add("token_usage_record", response_id="r", usage=usage(500)).compact("short")
    rollout.count(100, 100).turn("two")
    rollout.with_records = False  # an older release goes on
    assert imported(store, rollout.turn("three")).tokens == 800


def test_cancelled_and_failed_turns(store):
    rollout = Rollout().turn("one").add("event_msg", type="turn_aborted")
    rollout.say("developer", "<turn_aborted>").start().say("user", "two")
    rollout.add("event_msg", type="task_complete", error={"message": "too long"}).turn("three")
    statuses = [turn.status for turn in store.turns(imported(store, rollout).id)]
    assert statuses == ["cancelled", "failed", "completed"]


def test_the_branch_and_the_files(store):
    rollout = Rollout(git={"branch": "fix"}).turn("one")
    rollout.call("c", arguments={"cmd": "nl -ba cart.py | head", "workdir": "/shop/src"})
    imported(store, rollout)
    assert len(store.sessions(branch="fix", file="/shop/src/cart.py")) == 1


def test_a_rollout_with_no_envelope(store):
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    context = message("user", "<environment_context>\n  <cwd>/shop</cwd>\n</environment_context>")
    head = {"id": "old", "timestamp": "2025-08-20T10:00:00.000Z", "instructions": None}
    turn = [{"record_type": "state"}, message("user", "again"), message("assistant", "ok")]
    write("codex/rollout-old.jsonl", [head, context, *turn, *turn])
    report = import_history(store, "codex", "codex")
    (s,) = store.sessions()
    assert (s.cwd, s.title, s.turns, s.messages) == ("/shop", "again", 2, 5)
    assert not report.unknown and not report.unreadable


def test_unknown_kinds_are_named_and_an_unknown_item_is_kept(store):
    rollout = Rollout().turn("one").add("weather").add("event_msg", type="rain").add("world_state")
    rollout.item("poem", text="walrus").save()
    report = import_history(store, "codex", "codex")
    assert dict(report.unknown) == {"weather": 1, "event_msg/rain": 1, "response_item/poem": 1}
    assert len(store.search("walrus")) == 1


def test_a_rollout_with_no_message_is_no_session_but_its_unknown_lines_are_named(store):
    Rollout().start().add("speech").save()
    report = import_history(store, "codex", "codex")
    assert (report.added, report.unknown) == (0, {"speech": 1})


def test_a_bad_line_costs_only_itself(store):
    path = (rollout := Rollout().turn("one").turn("two")).save()
    lines = path.read_bytes().splitlines(keepends=True)
    lines[3] = lines[3][:40] + b"\xff\0\n"
    path.write_bytes(b"".join(lines))
    assert len(import_history(store, "codex", "codex").unreadable) == 1
    assert contents(store.messages(rollout.id)) == ["one", "two", "TWO"]
    assert total(store, "tokens") == 200


def test_an_answer_with_no_usage_has_an_unknown_cost(store):
    s = imported(store, Rollout().start().say("user", "one").say("assistant", "ok"))
    assert (s.cost, s.estimated_cost, s.turns_without_usage) == (None, None, 1)


def test_reasoning_is_kept(store):
    rollout = Rollout().start().say("user", "one")
    rollout.item("reasoning", summary=[{"type": "summary_text", "text": "hmm"}]).answer()
    thought = store.messages(imported(store, rollout).id)[1]
    assert displayed(thought) == ("hmm", "")


def test_a_variable_moves_the_folder_and_resume_names_the_thread(store, home, monkeypatch):
    (first := Rollout().turn("one")).save()
    first.go_on(first.place()).turn("two").save()
    monkeypatch.setenv("CODEX_HOME", "codex")
    assert import_history(store, "codex").added == 1
    assert f"codex resume {first.id}" in run(home, "resume", first.id).stdout


@pytest.mark.parametrize("seed", range(8))
def test_no_shape_of_a_field_stops_an_import(store, seed):
    checks.save_with_odd_fields(busy(), seed)
    Rollout().turn("whole").save()
    import_history(store, "codex", "codex")
    assert "whole" in [s.title for s in store.sessions()]
