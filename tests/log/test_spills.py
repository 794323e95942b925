"""Bodies too large for a line."""

import os
import shutil

import pytest

from namzu_store import DamagedDataError
from tests.logs import Log
from tests.support import BIG, contents, kinds, say


@pytest.mark.parametrize("fault", ["missing", "altered", "escaping", "linked", "fifo"])
def test_a_bad_spill_costs_only_its_message(home, reader, fault):
    log = Log(home)
    log.start("before")
    spill, file = log.spill({"role": "assistant", "content": "buried"})
    outside = shutil.copy(file, home / "outside.txt")
    log.say(
        "preview", spill=spill | ({"path": "../../../outside.txt"} if fault == "escaping" else {})
    )
    log.say("after")
    assert len(reader.search("buried")) == (fault != "escaping")
    file.unlink()
    if fault == "altered":
        file.write_bytes(outside.read_bytes().replace(b"buried", b"burned"))
    elif fault == "linked":
        file.symlink_to(outside)
    elif fault == "fifo":
        os.mkfifo(file)
    assert kinds(reader) == [("bad_spill", 4)]
    assert reader.search("buried") == [] and len(reader.search("after")) == 1
    with pytest.raises(DamagedDataError, match="line 4"):
        reader.messages(log.id)
    before, lost, after = contents(reader.messages(log.id, intact=True))
    assert (before, after) == ("before", "after") and "lost" in lost
    assert [entry.kind for entry in reader.transcript(log.id)] == ["prompt", "damage", "answer"]


@pytest.mark.slow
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
