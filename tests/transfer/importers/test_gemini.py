"""Gemini CLI's chats."""

import hashlib
import shutil

import pytest

from namzu_store.transfer import import_history
from tests.support import contents, run, sample
from tests.transcripts import counts, write
from tests.transfer.importers.changing import failures, statuses
from tests.transfer.importers.google_chats import SUMMARY, Gemini, call, parts, response


def test_the_gemini_sample(store, home, tmp_path):
    sample("other-agents/gemini", tmp_path / "HOME/.gemini")
    run(home, "import", "gemini")
    (s,) = store.sessions(children=True)
    assert (s.title, s.cwd) == ("Why does the cart ignore quantities?", "/home/dev/shop")
    assert (s.turns, s.tool_calls, s.tokens) == (2, 2, 4000)


def test_a_message_that_is_written_three_times_counts_once(store, home):
    chat = Gemini()
    chat.user("Fix it")
    chat.tool("a", "replace", {"file_path": "/shop/cart.py"}, {"output": "done"})
    chat.answer("Fixed", thoughts=[{"subject": "Plan", "description": "multiply"}])
    s = chat.imported(store)
    assert (s.title, s.cwd, s.turns, s.tool_calls, s.tokens) == ("Fix it", "/shop", 1, 1, 200)
    assert chat.context(store) == ["Fix it", "", "done", "Fixed"]
    assert store.messages(s.id)[-1]["reasoning"][0]["text"] == "**Plan** multiply"
    (row,) = store.stats()
    assert (row.prompt_tokens, row.completion_tokens, row.cached_tokens) == (160, 40, 120)
    assert [found.id for found in store.sessions(file="cart.py")] == [s.id]
    assert f"cd /shop && gemini --resume {chat.id}" in run(home, "resume", s.id).stdout


def test_calls_and_turns_fail_in_every_way_that_the_file_says(store):
    chat, shell = Gemini(), "run_shell_command"
    chat.user("one")
    chat.tool("a", "read_file", {}, {"error": "not found"}, "error")
    chat.tool("b", shell, {}, {"output": "Output: no\nExit Code: 3\nProcess Group PGID: 7"})
    chat.tool("c", shell, {}, {"output": "Output: log\nExit Code: 3\nof another\nExit Code: 0"})
    chat.tool("d", shell, {}, {"output": "stopped"}, "cancelled")
    chat.add("info", "Request cancelled.")
    chat.lines.append({"$rewindTo": chat.user("two")["id"]})
    chat.add("error", "[API Error: refused]")
    chat.lines.append({"$rewindTo": chat.user("with no notice")["id"]})
    chat.turn("three").add("error", "Unknown command: /hepl")
    chat.imported(store)
    assert failures(store, chat.id) == ["a", "b", "d"]
    assert statuses(store, chat.id) == ["cancelled", "failed", "failed", "completed"]


def test_a_prompt_is_what_the_person_typed(store):
    chat = Gemini()
    chat.user("Review this: cart.py", displayContent=parts("/check cart.py"))
    chat.user("System: Please continue.", displayContent=parts("/check cart.py"))
    chat.user("Here is the user's editor context as a JSON object.")
    chat.user("Explain @a.py", "\n--- Content from referenced files ---", "print()")
    chat.user("User steering update:\n<user_input>\nbe brief\n</user_input>\nClassify it.")
    s = chat.imported(store)
    assert (s.title, s.turns) == ("/check cart.py", 3)
    assert {"Explain @a.py", "be brief", "Review this: cart.py"} < set(chat.context(store))
    chat.lines.append({"$set": {"summary": "Review the cart"}})
    assert chat.imported(store).title == "Review the cart"


@pytest.mark.parametrize("how", ["$rewindTo", "$patch", "$set"])
def test_a_rewind_leaves_the_context_and_keeps_its_cost(store, how):
    chat = Gemini().turn("one").turn("two")
    kept, gone = chat.lines[1:4], chat.ids()[3:]
    change = {"$rewindTo": gone[0], "$patch": {"removeIds": gone}, "$set": {"messages": kept}}
    chat.lines.append({how: change[how]})
    s = chat.turn("three").imported(store)
    assert (s.turns, s.tokens) == (3, 300)
    assert chat.context(store) == ["one", "ONE", "three", "THREE"]


def test_a_resume_that_writes_the_list_anew_is_no_rewind(store):
    chat = Gemini().turn("one")
    header, *listed = chat.lines
    chat.lines += [header, {"$set": {"messages": listed[:1]}}]
    chat.imported(store)
    assert chat.context(store) == ["one", "ONE"]
    chat.lines.append({"$set": {"messages": listed}})
    chat.save()
    assert counts(import_history(store, "gemini", "source")) == (0, 0, 1, 0)


def test_the_copies_that_a_compression_makes_are_no_turns(store):
    chat = Gemini().turn("one").turn("two")
    chat.compress("two", "TWO")
    copy = chat.ids()[-2]
    s = chat.turn("three").imported(store)
    assert (s.turns, s.tokens) == (3, 300)
    assert chat.context(store) == [SUMMARY, "Got it.", "two", "TWO", "three", "THREE"]
    chat.lines.append({"$rewindTo": copy})
    chat.imported(store)
    assert chat.context(store) == [SUMMARY, "Got it."]


def test_a_compression_between_a_call_and_its_result_keeps_the_result_once(store):
    chat = Gemini()
    chat.user("one")
    chat.tool("a", "read_file", {}, {"output": "walrus"}, is_sent=False)
    chat.compress("one", call("a"))
    chat.user(response("a", output="walrus"))
    assert chat.imported(store).tool_calls == len(store.search("walrus")) == 1
    assert chat.context(store) == [SUMMARY, "Got it.", "one", "", "walrus"]


def test_a_sub_agent_is_a_child_and_compresses_over_its_own_messages(store):
    parent = Gemini()
    child = Gemini(5, parent).turn("look").turn("on")
    first, second, *rest = child.ids()
    updates = [{"id": first, "content": parts(SUMMARY)}, {"id": second, "content": parts("OK")}]
    child.lines.append({"$patch": {"updates": updates, "removeIds": rest}})
    child.save()
    parent.user("delegate")
    parent.tool("a", "invoke_agent", {"prompt": "look"}, {"output": "seen"}, agentId=child.id)
    s = parent.imported(store)
    (found,) = store.children(s.id)
    assert (s.tokens, found.tokens, found.cwd) == (100, 200, "/shop")
    assert (found.edge.description, found.edge.tool_call_id) == ("look", "a")
    assert contents(store.messages(found.id)) == [SUMMARY, "OK"]


def test_a_sub_agent_that_is_still_at_work_has_its_call(store):
    parent = Gemini()
    Gemini(5, parent).turn("look").save()
    parent.user("delegate")
    parent.answer("", toolCalls=[{"id": "a", "name": "invoke_agent", "args": {"prompt": "look"}}])
    (found,) = store.children(parent.imported(store).id)
    assert found.edge.tool_call_id == "a"


def test_a_saved_chat_that_is_half_loaded_adds_no_turns(store):
    chat = Gemini().turn("one").turn("two")
    old = chat.ids()[1:]
    chat.user("one"), chat.add("gemini", parts("ONE"))
    assert chat.imported(store).turns == 2
    chat.lines.append({"$patch": {"removeIds": old}})
    assert (chat.imported(store).turns, chat.context(store)) == (2, ["one", "ONE"])


def test_a_fork_pays_only_for_what_it_adds(store):
    original, fork = Gemini().turn("one"), Gemini(50)
    fork.add("info", f"Imported session from {original.save().absolute()}")
    fork.lines[1:] = [fork.lines[2], *original.lines[2:], fork.lines[1]]
    s = fork.turn("two").imported(store)
    assert (s.title, s.tokens, s.forked_from.session_id) == ("two", 100, store.get(original.id).id)
    assert fork.context(store) == ["one", "ONE", "two", "TWO"]


def test_a_fork_of_a_compressed_chat_has_its_context_before_any_answer(store):
    original, fork = Gemini().turn("one"), Gemini(50)
    original.compress("one", "ONE")
    fork.add("info", "Imported session from elsewhere.jsonl")
    fork.lines += original.lines[4:-1]
    fork.imported(store)
    assert fork.context(store) == [SUMMARY, "Got it.", "one", "ONE"]


def test_a_document_of_an_earlier_release_goes_on_as_a_log(store):
    chat, digest = Gemini().turn("one").turn("two"), hashlib.sha256(b"/old").hexdigest()
    chat.lines[0]["projectHash"] = digest
    write("source/projects.json", [{"projects": {"/other": "other", "/old": "old"}}])
    chat.save_as_document(digest)
    import_history(store, "gemini", "source")
    del chat.lines[-2:]  # a rewind
    chat.turn("three").save_as_document(digest)
    import_history(store, "gemini", "source")
    s = chat.turn("four").imported(store)
    assert (s.cwd, s.turns, s.tokens, len(store.sessions())) == ("/old", 4, 400, 1)
    assert chat.context(store) == ["one", "ONE", "three", "THREE", "four", "FOUR"]


def test_only_chats_with_something_said_are_imported(store, tmp_path, monkeypatch):
    Gemini().save(), Gemini().turn("one").save()
    write("source/tmp/shop/logs.json", [[]]), write("source/settings.json", [{}])
    shutil.copytree("source", "moved/.gemini")
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "moved"))
    assert counts(import_history(store, "gemini")) == (1, 0, 0, 0)


def test_unknown_lines_are_named_and_a_bad_line_costs_only_itself(store):
    chat = Gemini().turn("one")
    chat.add("hologram", "?"), chat.lines.append({"$splice": 1})
    path = chat.turn("two").save()
    path.write_text("{oops" + path.read_text())
    report = import_history(store, "gemini", "source")
    assert report.unknown == {"hologram": 1, "$splice": 1}
    assert [problem.seq for problem in report.unreadable] == [1]
    assert [(s.turns, s.tokens) for s in store.sessions()] == [(2, 200)]


def eventful():
    chat = Gemini().turn("one")
    chat.user("two")
    chat.tool("a", "read_file", {"file_path": "a.py"}, {"error": "not found"}, "error")
    chat.add("info", "Request cancelled.")
    chat.turn("three").lines.append({"$rewindTo": chat.ids()[-2]})
    chat.user("four")
    chat.tool("b", "read_file", {}, {"output": "read"}, is_sent=False)
    chat.compress("four", call("b"))
    chat.user(response("b", output="read"))
    chat.lines.append({"$rewindTo": chat.user("five")["id"]})
    chat.add("error", "[API Error: refused]")
    chat.lines.append({"$rewindTo": chat.user("stopped")["id"]})
    chat.add("info", "Request cancelled.")
    return chat.turn("six")


@pytest.mark.slow
@pytest.mark.parametrize("with_bookmarks", [False, True])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_an_import_in_steps_equals_a_fresh_one(store, monkeypatch, with_bookmarks, stride):
    if with_bookmarks:
        monkeypatch.setattr("namzu_store.transfer.recording.bookmarks._WORTH_KEEPING", 0)
    chat = eventful()
    chat.check_steps(store, range(3, len(chat.lines), stride))


def test_one_more_turn_costs_the_same_in_a_long_chat(store, monkeypatch):
    monkeypatch.setattr("namzu_store.engine.journals.CHECKED_WHOLE_UP_TO", 16 << 10)
    short, long = (Gemini().bytes_for_one_more_turn(store, turns) for turns in (10, 100))
    assert long < 1.2 * short


@pytest.mark.slow
def test_no_field_of_a_wrong_type_stops_an_import(store):
    chat = eventful().with_lines_of_wrong_types()
    import_history(store, "gemini", chat.turn("last").save())
    assert chat.context(store)[-2:] == ["last", "LAST"]
