"""Qwen Code's chats."""

import shutil

import pytest

from namzu_store.transfer import import_history
from tests.support import contents, run, sample
from tests.transcripts import counts, write
from tests.transfer.importers.changing import failures, statuses
from tests.transfer.importers.google_chats import SUMMARY, Qwen, call, parts, response


def test_the_qwen_sample(store, home, tmp_path):
    sample("other-agents/qwen", tmp_path / "HOME/.qwen")
    run(home, "import", "qwen")
    (s,) = store.sessions(children=True)
    assert (s.title, s.branch) == ("Why does the cart ignore quantities?", "fix-cart")
    assert (s.turns, s.tool_calls, s.tokens) == (2, 3, 5000)


def test_a_chat_has_its_calls_reasoning_files_and_branch(store, home):
    chat = Qwen()
    chat.user("Fix it")
    chat.answer({"text": "hm", "thought": True}, call("a", "edit", file_path="/shop/cart.py"))
    chat.telemetry("tool_call", call_id="a", duration_ms=40)
    chat.result(response("a", "edit", output="done"))
    chat.answer("Fixed")
    s = chat.imported(store)
    assert (s.title, s.cwd, s.branch, s.turns, s.tokens) == ("Fix it", "/shop", "fix", 1, 200)
    assert store.messages(s.id)[1]["reasoning"][0]["text"] == "hm"
    (row,) = store.stats()
    assert (row.prompt_tokens, row.completion_tokens, row.cached_tokens) == (160, 40, 120)
    assert list(store.sql("SELECT duration_ms FROM tool_calls")) == [{"duration_ms": 40}]
    assert [found.id for found in store.sessions(file="cart.py")] == [s.id]
    assert f"cd /shop && qwen --resume {chat.id}" in run(home, "resume", s.id).stdout


@pytest.mark.parametrize("telemetry", ["before", "after", "none"])
def test_a_call_counts_once_wherever_its_telemetry_is(store, telemetry):
    chat = Qwen().turn("one").turn("two")
    order = {"before": range(6), "after": (0, 2, 1, 3, 5, 4), "none": (0, 2, 3, 5)}[telemetry]
    chat.lines = [chat.lines[place] for place in order]
    for line, before in zip(chat.lines[1:], chat.lines, strict=False):
        line["parentUuid"] = before["uuid"]
    assert chat.imported(store).tokens == 200


def test_a_sub_agent_pays_for_its_calls_and_its_parent_for_those_with_no_file(store):
    parent = Qwen().turn("delegate")
    meta = {"description": "Look", "toolUseId": "t", "persistedCliFlags": {"model": "qwen-flash"}}
    child = Qwen(5, parent, **meta)
    child.user("look")
    child.answer("Reading")
    child.add("assistant", call("a")), child.add("assistant", call("b"))
    child.result(response("a", output="A")), child.result(response("b", error="B"))
    child.save()
    Qwen(9, parent, parentAgentId=child.id, status="failed").turn("deeper").save()
    parent.billed(subagent_name="explore", subagent_id=child.id)
    parent.billed(subagent_name="memory", subagent_id="memory-1")
    s = parent.imported(store)
    (found,) = store.children(s.id)
    assert (s.tokens, found.tokens, found.tool_calls, found.model) == (200, 100, 2, "qwen-flash")
    assert (found.edge.description, found.edge.tool_call_id) == ("Look", "t")
    assert contents(store.messages(found.id)) == ["look", "Reading", "A", "B"]
    assert [below.edge.status for below in store.children(found.id)] == ["failed"]


def test_what_a_sub_agent_takes_over_is_context_and_no_title(store):
    child = Qwen(5, parent := Qwen().turn("one"))
    child.system("agent_bootstrap", history=[{"role": "user", "parts": parts("one")}])
    child.turn("look").save()
    (found,) = store.children(parent.imported(store).id)
    assert (found.title, contents(store.messages(found.id))) == ("look", ["one", "look", "LOOK"])


def test_calls_and_turns_fail_in_every_way_that_the_file_says(store):
    chat = Qwen()
    chat.user("one")
    chat.answer(call("a"), call("b"), call("c"))
    chat.result(response("a", error="no")), chat.result(response("b", output="fine"))
    chat.result(response("c", output="stopped"), "cancelled")
    chat.user("two"), chat.telemetry("api_error", error_message="refused")
    chat.user("three"), chat.telemetry("api_error", error_message="busy"), chat.answer("at last")
    chat.telemetry("api_error", subagent_name="memory")
    chat.turn("four").system("turn_result", state="cancelled")
    chat.imported(store)
    assert failures(store, chat.id) == ["a", "c"]
    assert statuses(store, chat.id) == ["cancelled", "failed", "completed", "cancelled"]


def test_a_prompt_is_what_the_person_typed(store):
    chat = Qwen()
    chat.system("slash_command", phase="invocation", rawCommand="/model", sentToModel=False)
    chat.system("slash_command", phase="invocation", rawCommand="/check a.py", sentToModel=True)
    chat.user("Review this: a.py")
    chat.user({"text": None})
    chat.user("A task has ended", subtype="notification")
    chat.user("<system-reminder>\nPlan only\n</system-reminder>", "Plan it")
    mid_turn = {"subtype": "mid_turn_user_message", "systemPayload": {"displayText": "be brief"}}
    chat.user("[User message received during tool execution]: be brief", **mid_turn)
    s = chat.imported(store)
    assert (s.title, s.turns) == ("/check a.py", 3)
    assert {"Review this: a.py", "Plan it", "be brief"} < set(chat.context(store))
    chat.system("custom_title", customTitle="Cart work")
    assert chat.imported(store).title == "Cart work"


def test_rewinds_and_compressions_move_the_context(store):
    chat = Qwen().turn("one")
    after_one = chat.leaf
    chat.turn("two").rewind(after_one)
    chat.turn("three").imported(store)
    assert chat.context(store) == ["one", "ONE", "three", "THREE"]
    chat.compress()
    chat.turn("four").imported(store)
    assert chat.context(store) == [SUMMARY, "Got it.", "four", "FOUR"]
    chat.rewind(after_one)
    chat.turn("five").imported(store)
    assert chat.context(store) == ["one", "ONE", "five", "FIVE"]
    chat.rewind(None)
    assert (chat.imported(store).tokens, chat.context(store)) == (500, [])


def test_a_fork_pays_only_for_what_it_adds(store):
    original, fork = Qwen().turn("one"), Qwen(50)
    original.system("custom_title", customTitle="The original")
    copied = fork.fields | {"forkedFrom": {"sessionId": original.id}}
    fork.lines, fork.leaf = [line | copied for line in original.lines], original.leaf
    original.save()
    s = fork.turn("two").imported(store)
    assert (s.title, s.tokens, s.forked_from.session_id) == ("two", 100, store.get(original.id).id)
    assert fork.context(store) == ["one", "ONE", "two", "TWO"]


def test_a_chat_that_is_archived_stays_the_same_session(store, tmp_path, monkeypatch):
    monkeypatch.setenv("QWEN_RUNTIME_DIR", str(tmp_path / "source"))
    path = Qwen().turn("one").save()
    write(path.with_suffix(".ledger.jsonl"), [{}]), write("source/usage.jsonl", [{}])
    assert counts(import_history(store, "qwen")) == (1, 0, 0, 0)
    shutil.move(path, write(path.parent / "archive/x", []).parent)
    assert counts(import_history(store, "qwen")) == (0, 0, 1, 0)


def test_unknown_lines_are_named_and_a_bad_line_costs_only_itself(store):
    chat = Qwen().turn("one")
    chat.add("hologram"), chat.system("weather")
    path = chat.turn("two").save()
    path.write_text(path.read_text().replace('"ui_telemetry"', "oops", 1))
    report = import_history(store, "qwen", "source")
    assert report.unknown == {"hologram": 1, "system/weather": 1}
    assert [problem.seq for problem in report.unreadable] == [2]
    assert (store.get(chat.id).tokens, chat.context(store)) == (200, ["one", "ONE", "two", "TWO"])


def eventful():
    chat = Qwen().turn("one")
    after_one = chat.leaf
    chat.system("slash_command", phase="invocation", rawCommand="/two", sentToModel=True)
    chat.user("two")
    chat.add("assistant", call("a", file_path="a.py"), uuid=chat.answer("Reading"))
    chat.telemetry("tool_call", call_id="a", duration_ms=40)
    chat.result(response("a", error="no"), "cancelled")
    chat.compress()
    chat.user("three"), chat.telemetry("api_error", error_message="refused")
    chat.rewind(after_one)
    chat.turn("four").billed(subagent_name="memory", subagent_id="memory-1")
    chat.system("custom_title", customTitle="Cart work")
    return chat


@pytest.mark.slow
@pytest.mark.parametrize("with_bookmarks", [False, True])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_an_import_in_steps_equals_a_fresh_one(store, monkeypatch, with_bookmarks, stride):
    if with_bookmarks:
        monkeypatch.setattr("namzu_store.transfer.recording.bookmarks._WORTH_KEEPING", 0)
    chat = eventful()
    chat.check_steps(store, range(1, len(chat.lines), stride))


def test_one_more_turn_costs_the_same_in_a_long_chat(store, monkeypatch):
    monkeypatch.setattr("namzu_store.engine.journals.CHECKED_WHOLE_UP_TO", 16 << 10)
    short, long = (Qwen().bytes_for_one_more_turn(store, turns) for turns in (10, 100))
    assert long < 1.2 * short


@pytest.mark.slow
def test_no_field_of_a_wrong_type_stops_an_import(store):
    chat = eventful().with_lines_of_wrong_types()
    import_history(store, "qwen", chat.turn("last").save())
    assert chat.context(store)[-2:] == ["last", "LAST"]
