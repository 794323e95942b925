"""Writing a session: messages, turns, tool calls, usage and titles."""

import inspect
import json

import pytest

from namzu_store import ExternalRef, InvalidInputError, NotFoundError, RefusedError, TurnStateError
from tests.support import BIG, contents, files_of, run, say


def test_the_interface_of_the_design(store):
    with store.create_session(cwd=".", title="Fix the build") as session:  # noqa: SIM117
        with session.turn("Why is CI red?", model="some-model") as turn:
            turn.add_message(say("A missing import."))
            with turn.spawn("Check the other modules") as child:
                child.add_message("checking")
    found = store.drill(child.id)
    assert [s.id for s in found.ancestry] == [session.id, child.id]
    assert found.session.log_path.endswith(f"{session.id}/subagents/{child.id}.jsonl")
    assert (found.session.title, found.session.edge.status) == ("Check the other modules", "idle")
    assert (
        json.loads(store.files(session.id).child_meta(child.id).read_text())["status"]
        == "completed"
    )
    assert store.search("missing import")[0].session_id == session.id
    assert store.sql("select status from turns where session_id = ?", [session.id]) == [
        {"status": "completed"}
    ]


def test_messages_need_no_turn(store):
    with store.create_session() as session:
        for message in (
            {"role": "system", "content": "be brief"},
            "one",
            say("1"),
            say("2"),
            "two",
        ):
            session.add_message(message)
        assert store.get(session.id).status == "active"
    assert contents(store.messages(session.id)) == ["be brief", "one", "1", "2", "two"]
    assert (store.get(session.id).status, store.get(session.id).title) == ("idle", "one")


def test_an_exception_fails_the_turn_and_is_raised_again(store):
    with pytest.raises(KeyError), store.create_session() as session, session.turn("go") as turn:
        turn.add_usage(prompt_tokens=7)
        raise KeyError("boom")
    found = store.get(session.id)
    assert (found.status, found.tokens, found.cost) == ("failed", 7, None)
    with store.resume(session.id) as session:
        session.turn("again").cancel()
    assert store.get(session.id).status == "idle"


def test_tool_calls_and_usage(store):
    with store.create_session() as session, session.turn("go") as turn:
        turn.tool_result(turn.tool_call("ls", {"path": "."}), {"files": ["a"]}, duration_ms=4)
        asked = {"id": "c2", "type": "function", "function": {"name": "rm", "arguments": "{}"}}
        turn.add_message(say(None, toolCalls=[asked]))
        turn.tool_result(turn.tool_call("rm", {}, call_id="c2"), "denied", is_error=True)
        for _ in range(2):
            turn.add_usage(prompt_tokens=10, completion_tokens=5, cost=0.25)
        with pytest.raises(InvalidInputError, match="no tool call"):
            turn.tool_result("other", "x")
    session.close()
    assert [m["role"] for m in store.messages(session.id)] == ["user", *["assistant", "tool"] * 2]
    rows = store.sql("select name, is_error, duration_ms from tool_calls order by name")
    assert [tuple(row.values()) for row in rows] == [("ls", 0, 4), ("rm", 1, None)]
    assert (store.get(session.id).tokens, store.get(session.id).cost) == (30, 0.5)


def test_the_turn_rules_refuse_before_anything_is_written(store, home):
    with store.create_session() as session:
        ended = session.turn("first")
        with pytest.raises(TurnStateError, match="running"):
            session.turn("second")
        ended.complete()
        with session.turn("paused") as turn:
            decision = turn.pause("approval", request={"type": "tool_review", "tool": "rm"})
        before = files_of(home)
        refused = [
            lambda: ended.add_message(say(BIG)), ended.checkpoint, ended.complete,
            lambda: turn.add_message("x"), lambda: turn.spawn("x"), lambda: session.add_message("x"),
            lambda: session.turn(BIG), lambda: session.compact("x"), lambda: session.add_usage(cost=1),
        ]  # fmt: skip
        for call in refused:
            with pytest.raises(TurnStateError):
                call()
        assert files_of(home) == before
    assert store.get(session.id).status == "awaiting_hitl"
    assert (
        store.replay.pending_decisions() == store.replay.pending_decisions(session.id) == [decision]
    )
    with store.resume(session.id) as session:
        session.resolve_decision(decision.id, {"action": "approve_tools"}, by="reviewer")
        with session.resume_turn() as turn:
            turn.add_message(say("done"))
        session.turn("third").pause("again")
        session.abandon_turn()
    assert [t.status for t in store.turns(session.id)] == ["completed", "completed", "failed"]
    assert store.replay.pending_decisions() == []


def test_a_replaced_answer_is_not_the_turns_result(store):
    with store.create_session() as session, session.turn("password?") as turn:
        session.replace_message(
            turn.add_message(say("hunter2")), say("no"), reason="guardrail_blocked"
        )
        with pytest.raises(NotFoundError):
            session.replace_message("other", say("no"))
    assert list(store.records(session.id))[-1].data["result"] == "no"


def test_a_compaction_keeps_what_it_is_told_to_and_refuses_an_unknown_id(store):
    with store.create_session() as session:
        first, *_ = (session.add_message(text) for text in "abc")
        with pytest.raises(NotFoundError):
            session.compact("summary", keep=["typo"])
        session.compact("summary", keep=[first], keep_last=1)
    assert contents(store.messages(session.id)) == ["summary", "a", "c"]


def test_title_tags_references_and_the_archived_flag(store, home):
    ref = ExternalRef("slack", 'C1 "x"/../é', "thread")
    with store.create_session(title="a", tags=["x"]) as session:
        session.tag("y", "z")
        session.untag("x")
        session.add_ref(ref)
        session.set_archived()
    run(home, "rename", session.id[-6:], "b")
    run(home, "tag", session.id, "z", "--remove")
    found = store.find(ref)
    assert (found.id, found.title, found.tags, found.status) == (session.id, "b", ("y",), "idle")
    assert store.sessions() == [] and store.sessions(archived=True, tag="y") == [found]
    with store.get_or_create(ref) as again:
        assert again.id == session.id
        again.remove_ref(ref)
    assert store.find(ref) is None
    with store.get_or_create(ref) as fresh, pytest.raises(RefusedError):
        assert fresh.id == store.id_for(ref) != session.id
        fresh.remove_ref(ref)


def test_a_debugger_can_look_at_a_turn(store):
    with store.create_session() as session:
        turn = session.turn("first")
        inspect.getmembers(turn)
        with pytest.raises(TurnStateError):
            session.turn("second")
        with turn:
            inspect.getmembers(turn)
            with pytest.raises(TurnStateError):
                session.turn("second")
    assert [turn.status for turn in store.turns(session.id)] == ["completed"]


def test_a_writer_that_is_dropped_ends_the_turn_that_it_began_by_itself(store):
    session = store.create_session()
    id = session.id
    session.add_message("hi")
    del session
    assert store.get(id).status == "idle"
