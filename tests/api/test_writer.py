import asyncio
import contextlib
import enum
import json
import os
import random
import stat
import threading

import apsw
import pytest

import namzu_store
from namzu_store import (
    ClosedError,
    ExternalRef,
    InvalidInputError,
    NotFoundError,
    RefusedError,
    TurnStateError,
)
from namzu_store.log import layout
from namzu_store.sessions import reading
from tests.format_checker import check_log
from tests.logs import Log
from tests.support import chat, contents, files_of, output, python, run, say

BIG = "x" * (5 << 20)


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


def test_opening_and_writing_touch_no_index_and_files_are_private(tmp_path):
    with namzu_store.open(tmp_path / "a/b") as store:
        assert not (tmp_path / "a").exists()
        chat(store)
    assert sorted(os.listdir(tmp_path / "a/b")) == ["identity.json", "projects", "store"]
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (tmp_path / "a").rglob("*")
    }
    assert modes == {(True, 0o700), (False, 0o600)}
    with pytest.raises(ClosedError):
        store.sessions()


def test_slugs(store):
    assert layout.slugs("/a b/é😀")[0] == "-a-b----"
    assert (
        layout.slugs("/" + "x" * 300)[0]
        == "-" + "x" * 190 + "-" + layout.slugs("/" + "x" * 300)[1][-8:]
    )
    first, second = (store.get(chat(store, cwd=cwd)).project for cwd in ("/a/b", "/a-b"))
    assert (first, second[:5], len(second)) == ("-a-b", "-a-b-", 13)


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


def random_json(rng, depth=0):
    leaves = [
        None,
        True,
        -0.0,
        1e308,
        5e-324,
        2**70,
        -(2**63) - 1,
        "",
        '\0\n\u2028\\"',
        "\ud83d",
        "a\udc00",
        "😀",
    ]
    kind = rng.randrange(3) if depth < 4 else 0
    if kind == 0:
        return rng.choice(leaves)
    keys = [
        "type",
        "text",
        "id",
        "name",
        "function",
        "source",
        "content",
        "\ud83d",
        "$spilledInput",
    ]
    items = [
        rng.choice([random_json(rng, depth + 1), "tool_use", "text", "image", "tool_result"])
        for _ in range(rng.randrange(4))
    ]
    return items if kind == 1 else {rng.choice(keys): item for item in items}


def test_what_goes_in_comes_back_equal(store):
    rng = random.Random(3)
    keys = ["content", "toolCalls", "tool_calls", "toolCallId", "reasoning", "spill", "v"]
    roles = ["system", "user", "assistant", "tool"]
    bodies = [
        {"role": rng.choice(roles)} | {k: random_json(rng) for k in rng.sample(keys, 3)}
        for _ in range(600)
    ]
    bodies.append(say(enum.StrEnum("Kind", "one").one))
    with store.create_session() as session, session.batch():
        for body in bodies:
            session.add_message(body)
    assert store.messages(session.id) == bodies
    assert store.get(session.id).messages == len(bodies) and store.problems() == []
    assert "damage" not in {entry.kind for entry in store.transcript(session.id)}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


loop = []
loop.append(loop)
UNSTORABLE = [
    float("nan"),
    float("inf"),
    b"bytes",
    {1: "key"},
    (1, 2),
    {1},
    object(),
    nested(5000),
    loop,
    "\ud83d\ude00",
]


@pytest.mark.parametrize("value", UNSTORABLE, ids=lambda value: type(value).__name__)
def test_what_json_would_change_is_refused_with_nothing_written(store, home, value):
    with store.create_session() as session, session.turn("go") as turn:
        before = files_of(home)
        calls = [lambda: turn.add_message(say([value])), lambda: turn.tool_call("t", [value])]
        for call in [*calls, lambda: session.add_data("d", value), lambda: turn.checkpoint(value)]:
            with pytest.raises(InvalidInputError):
                call()
        assert files_of(home) == before


def test_a_body_over_the_limit_is_refused(store, home, monkeypatch):
    monkeypatch.setattr("namzu_store.values.MAX_BODY", 6 << 20)
    with store.create_session() as session:
        before = files_of(home)
        with pytest.raises(InvalidInputError, match="limit"):
            session.add_message(BIG * 2)
        assert files_of(home) == before


def test_large_bodies_spill_and_read_back_unnoticed(store):
    with store.create_session() as session:
        for word in ("first", "second"):  # one call id twice, as some providers give
            with session.turn(f"{BIG} prompt{word}") as turn:
                turn.tool_result(
                    turn.tool_call("t", {"a": f"{BIG} input{word}"}, call_id="c"), f"{BIG} {word}"
                )
                answer = turn.add_message(say(f"{BIG} answer{word}"))
        session.replace_message(answer, say(f"{BIG} replaced"))
        assert [m["content"] and m["content"][len(BIG) :] for m in store.messages(session.id)][
            2::4
        ] == [" first", " second"]
        assert store.replay.completed_tools(session.id)["c"].result == f"{BIG} second"
        session.compact(f"{BIG} summarised", keep_last=1)
        session.add_data("state", ['"' * (3 << 20)])
    assert contents(store.messages(session.id)) == [f"{BIG} summarised", f"{BIG} replaced"]
    assert next(store.data(session.id, "state")).value == ['"' * (3 << 20)]
    for word, hits in {
        "inputfirst": 1,
        "second": 1,
        "summarised": 1,
        "answerfirst": 1,
        "answersecond": 0,
    }.items():
        assert len(store.search(word)) == hits, word
    assert store.verify() == []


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


def test_a_batch_is_one_sync_and_its_own_thread_sees_it(store, monkeypatch):
    syncs, sync = [], namzu_store.log.disk.sync
    with store.create_session() as session:
        monkeypatch.setattr("namzu_store.log.disk.sync", lambda fd: syncs.append(sync(fd)))
        with session.batch():
            for number in range(50):
                session.add_message(str(number))
            assert store.get(session.id).messages == len(store.messages(session.id)) == 50
        assert len(syncs) == 1
        session.add_message("alone")
        assert len(syncs) == 2


def test_the_faster_mode_does_not_sync_and_survives_a_killed_process(home, store):
    code = (
        "store = namzu_store.open(sys.argv[1], durability='process')\n"
        "s = store.create_session(); print(s.id); os.fdatasync = os.fsync = None\n"
        "s.add_message('kept'); os.kill(os.getpid(), 9)"
    )
    assert contents(store.messages(python(code, home).communicate()[0].strip())) == ["kept"]


def test_threads_share_a_store_and_a_writer(store):
    def work(number):
        for count in range(20):
            session.add_message(say(f"{number}:{count}"))
            assert len(store.search(f'"{number} {count}"')) == 1
        done.append(number)

    done = []
    with store.create_session() as session:
        threads = [threading.Thread(target=work, args=(n,)) for n in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(done) == 6 and len(store.messages(session.id)) == 120


def test_the_event_loop_never_syncs(store, monkeypatch):
    threads, sync = set(), namzu_store.log.disk.sync
    monkeypatch.setattr(
        "namzu_store.log.disk.sync", lambda fd: (threads.add(threading.get_ident()), sync(fd))
    )

    async def main():
        async with await asyncio.to_thread(store.create_session) as session:
            await session.add_message_async("hello")
            async with await asyncio.to_thread(session.turn, "go") as turn:
                await asyncio.gather(*(turn.add_message_async(say(str(n))) for n in range(10)))
        return session.id

    assert len(store.messages(asyncio.run(main()))) == 12
    assert threads and threading.get_ident() not in threads


@pytest.mark.parametrize("state", ["locked", "garbage", "folder"])
def test_an_index_that_is_locked_or_broken_fails_no_write(home, state, discards):
    with namzu_store.open(home) as store:
        with store.create_session() as parent, parent.turn("go") as turn, turn.spawn("c") as child:
            child.add_ref(ExternalRef("p", "taken"))
        store.sync()
    db = apsw.Connection(str(home / "index.sqlite"))
    if state == "locked":
        db.execute("begin immediate")
    else:
        db.close()
        (home / "index.sqlite").unlink()
        (home / "index.sqlite").mkdir() if state == "folder" else (
            home / "index.sqlite"
        ).write_text("junk" * 99)
    with namzu_store.open(home) as store:
        chat(store)
        with store.get_or_create(ExternalRef("p", "taken")) as again:
            again.add_message("written")
            again.spawn("grandchild").close()
        assert contents(store.messages(child.id)) == ["written"]
    db.close()
    assert len(discards()) == (state == "garbage")


def test_a_store_opened_before_a_fork_works_and_its_writers_refuse(home, store):
    code = """
session = store.create_session(); session.add_message("before"); store.sessions()
if os.fork() == 0:
    try:
        session.add_message("from the child")
    except namzu_store.ClosedError:
        with store.create_session() as own:
            own.add_message("child")
        print(len(store.sessions())); store.close()
    os._exit(0)
os.wait(); session.add_message("after"); store.close(); print(session.id)
"""
    count, id = output(python(code, home)).split()
    assert (count, contents(store.messages(id))) == ("2", ["before", "after"])


def test_follow_gives_records_from_any_seq_as_they_arrive(store, home):
    with store.create_session() as session:
        for number in range(5):
            session.add_message(say(str(number)))
        assert [r.seq for r in store.records(session.id, 6)] == [6, 7]
        following = store.follow(session.id, 9, timeout=10)
        shown = python(
            "from namzu_store.cli.main import cli; cli(['--home', *sys.argv[1:]])",
            home,
            "show",
            "-f",
            session.id,
        )
        try:
            while shown.stdout.readline().strip() != "4":
                pass
            threading.Timer(0.05, lambda: [session.add_message(say(text)) for text in "ab"]).start()
            assert next(following).data["content"] == say("b")
            while shown.stdout.readline().strip() != "b":
                pass
        finally:
            shown.kill()
            shown.communicate()


@pytest.mark.parametrize("from_the_end", [False, True])
def test_a_window_never_parts_a_call_from_its_results(store, monkeypatch, from_the_end):
    if from_the_end:
        monkeypatch.setattr(reading, "_FOLDED_WHOLE_UP_TO", 0)
    with store.create_session() as session, session.turn("go") as turn:
        calls = [{"id": id, "function": {"name": "t", "arguments": "{}"}} for id in "ab"]
        turn.add_message(say("calling", toolCalls=calls))
        turn.tool_result("a", "A")
        turn.add_message("steering")
        turn.tool_result("b", "B")
        assert contents(store.messages(session.id, last=1)) == ["calling", "A", "steering", "B"]
        session.replace_message(turn.add_message(say("secret")), say("done"))
    windows = [contents(store.messages(session.id, last=n)) for n in (0, 1, 4, 5, 99)]
    assert [len(window) for window in windows] == [0, 1, 1, 5, 6] and windows[1] == ["done"]


def test_a_long_log_is_opened_and_asked_about_from_its_end(store, monkeypatch):
    with store.create_session() as session, session.batch():
        for _ in range(300):
            session.add_message("x" * 20_000)
        turn = session.turn("last")
        turn.tool_result(turn.tool_call("pay", call_id="c"), "paid")
    read, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *given: read.append(given[1]) or pread(*given))
    with namzu_store.open(store.home) as fresh, fresh.resume(session.id) as again:
        assert fresh.replay.completed_tools(session.id)["c"].result == "paid"
        assert len(fresh.messages(session.id, last=3)) == 3
        again.resume_turn().complete()
    assert sum(read) < 500_000
    check_log(store.files(session.id).log)


@pytest.mark.parametrize("seed", range(8))
def test_a_window_from_the_end_is_that_of_the_whole_fold(home, reader, monkeypatch, seed):
    rng, log, said = random.Random(seed), Log(home), []
    for _ in range(60):
        if said and rng.random() < 0.15:
            kept = rng.sample(said[-12:], min(len(said), rng.randrange(5)))
            span = [1, max(1, log.seq - rng.choice([0, 0, 3]))]
            summary = [{"role": "system", "content": f"summary {log.seq}"}]
            log.add("compaction", replacesSeqRange=span, keptMessageIds=kept, summary=summary)
        elif said and rng.random() < 0.1:
            log.replace(rng.choice(said), f"replaced {log.seq}")
        else:
            said.append(log.say(str(log.seq)))
        whole, last = reader.messages(log.id), rng.randrange(1, 9)
        monkeypatch.setattr(reading, "_FOLDED_WHOLE_UP_TO", 0)
        assert reader.messages(log.id, last=last) == whole[-last:]


@pytest.mark.parametrize("paused", [True, False])
def test_a_turn_is_remembered_behind_any_amount_of_data(store, paused):
    with store.create_session() as session:
        turn = session.turn("go")
        turn.pause("wait") if paused else turn.complete()
    for _ in range(2):
        with store.resume(session.id) as session, session.batch():
            for number in range(100):
                session.add_data("state", number)
    outcome = contextlib.nullcontext() if paused else pytest.raises(namzu_store.TurnStateError)
    with store.resume(session.id) as session, outcome:
        session.resume_turn().complete()
    assert [turn.status for turn in store.turns(session.id)] == ["completed"]
