"""The fold: which messages make up the context."""

import pytest

from tests.logs import Log
from tests.support import contents, say, shown


def test_the_fold(home, reader):
    log = Log(home)
    first, second, _ = log.start("one"), log.say("two"), log.say("three")
    log.say("one again", "user", id=first)
    log.say("four")
    summary = [{"role": "system", "content": "summary"}]
    log.add(
        "compaction",
        replacesSeqRange=[1, 6],
        summary=summary,
        keptMessageIds=[second],
        pinned=[first],
    )
    assert contents(reader.messages(log.id)) == ["summary", "one again", "two", "four"]
    assert "three" in [entry.text for entry in reader.transcript(log.id)]
    assert len(reader.search("three")) == 1 and reader.get(log.id).messages == 4


def abandon(log, code="abandoned", withdrawn=True):
    failure = {"code": code, "details": {"messagesWithdrawn": withdrawn}}
    log.add("turn_failed", error="went on", failure=failure)
    log.turn_id = None


@pytest.mark.parametrize("padding", [0, 300_000], ids=["folded whole", "read from the end"])
def test_a_withdrawn_turn_leaves_the_fold_and_stays_in_the_transcript(reader, home, padding):
    log = Log(home).add("padding", text="x" * padding).turn("one", "first")
    log.start("two")
    inside = log.say("half")
    abandon(log)
    assert contents(reader.messages(log.id, last=1)) == ["first"]
    log.turn("again", "second")
    kept = ["one", "first", "again", "second"]
    for last in range(1, 7):
        assert contents(reader.messages(log.id, last=last)) == kept[-last:]
    assert contents(reader.messages(reader.replay.fork(log.id))) == kept
    before = reader.replay.prepare(log.id, at_message=inside)
    assert contents(before.messages) == ["one", "first", "two", "half"]
    prompt, answer, notice = shown(reader, log.id)[2:5]
    assert (prompt, answer) == (("prompt", "two"), ("answer", "half"))
    assert notice[0] == "notice" and "withdrawn" in notice[1]


@pytest.mark.parametrize("how", [{"code": "interrupted"}, {"withdrawn": False}, {"withdrawn": 1}])
def test_any_other_failed_turn_keeps_its_messages(reader, home, how):
    log = Log(home)
    log.start("one")
    abandon(log, **how)
    assert contents(reader.messages(log.id)) == ["one"]


def test_withdrawing_spares_a_summary_and_an_earlier_turns_message(reader, home):
    log = Log(home)
    earlier = log.start("one")
    prompt = log.end().start("two")
    log.say("one, edited", "user", id=earlier)
    kept = {"keptMessageIds": [earlier, prompt], "replacesSeqRange": [1, log.seq]}
    log.add("compaction", summary=[say("so far")], **kept)
    abandon(log)
    assert contents(reader.messages(log.id)) == ["so far", "one, edited"]
