"""A transcript opened at a line."""

import pytest

import namzu_store
from namzu_store.index import mentions
from tests.engine.tangled_logs import Author, lines_of
from tests.logs import Log


def said(entries):
    return " ".join(f"{entry.name} {entry.text}" for entry in entries)


@pytest.mark.parametrize("seed", range(6))
def test_every_hit_opens_at_its_text_and_no_line_at_replaced_text(home, reader, monkeypatch, seed):
    monkeypatch.setattr(mentions, "READ_WHOLE_UP_TO", seed % 2 << 30)
    author = Author(home, seed)
    author.write(50)
    id, removed = author.log.id, author.replaced_words()
    lines = lines_of(reader.transcript(id))
    for seq in range(1, author.log.seq + 1):
        found = reader.excerpt(id, seq, 2)
        earlier = [line for line in lines if line[0].seq < found.seq]
        later = [line for line in lines if line[0].seq > found.seq]
        assert (lines_of(found.before), found.has_earlier) == (earlier[-2:], len(earlier) > 2)
        assert (lines_of(found.after), found.has_later) == (later[:2], len(later) > 2)
        assert [word for word in removed if word in repr(found)] == []
    current = [words[-1] for words in author.said.values()]
    hits = [(word, hit) for word in current for hit in reader.search(word)]
    assert len(hits) >= len(current)
    for word, hit in hits:
        assert word in said(reader.excerpt(id, hit.seq).entries)


def test_what_only_search_has_opens_at_its_own_line(home, reader):
    log = Log(home).add("session_updated", title="aardvark")
    log.start("go")
    log.say(None, toolCalls=[{"id": "c", "function": {"name": "cat", "arguments": "{}"}}])
    log.add("tool_executing", toolUseId="c", toolName="cat", input={"path": "badger"})
    log.add("tool_completed", toolUseId="c", toolName="cat", result="long, with a camel")
    log.say("long…", "tool", toolCallId="c")
    log.say("done")
    log.end(result="dingo").replace("no such message", "emu")
    with reader.resume(log.id) as session:
        session.summarize("ferret")
    for word in ("aardvark", "badger", "camel", "dingo", "emu", "ferret"):
        (hit,) = reader.search(word)
        found = reader.excerpt(log.id, hit.seq)
        assert found.seq == hit.seq and word in said(found.entries)


@pytest.mark.parametrize("last", [[], ["and so on"]])
def test_a_turn_result_never_gives_back_a_replaced_answer(home, reader, last):
    log = Log(home)
    log.start("go")
    secret = log.say("the secret")
    for text in last:
        log.say(text)
    end = log.end(result="I said: the secret").seq
    log.replace(secret, "removed")
    assert [entry.text for entry in reader.excerpt(log.id, end).entries] == ["removed"]


@pytest.mark.parametrize("seq", [0, 6])
def test_a_line_that_is_not_there_is_refused(home, reader, seq):
    with pytest.raises(namzu_store.NotFoundError, match="lines 1 to 5"):
        reader.excerpt(Log(home).turn("hi").id, seq)
