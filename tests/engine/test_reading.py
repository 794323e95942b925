"""Reading a log back from its end."""

import contextlib
import os
import random

import pytest

import namzu_store
from namzu_store.engine import reading
from tests.format_checker import check_log
from tests.logs import Log
from tests.support import contents, say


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
