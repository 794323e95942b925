"""Transcripts by the page."""

import sys
from itertools import islice

import pytest

import namzu_store
from namzu_store.engine import transcript
from namzu_store.index import mentions
from tests.engine.tangled_logs import Author, lines_of
from tests.logs import Log
from tests.support import output, plain_sqlite, python, say, shown


@pytest.fixture(autouse=True)
def with_the_index(monkeypatch):
    """These logs would be too short for it."""
    monkeypatch.setattr(mentions, "READ_WHOLE_UP_TO", 0)
    monkeypatch.setattr(transcript, "_STEPS_AT_ONCE", 5)


def assert_pages_make_the_whole(store, author):
    id, rng = author.log.id, author.rng
    whole = list(store.transcript(id))
    lines = lines_of(whole)
    assert [line[0].seq for line in lines] == sorted({entry.seq for entry in whole})
    size, forwards, backwards = rng.randrange(1, 12), [], []
    while page := list(store.transcript(id, after=forwards[-1].seq if forwards else 0, limit=size)):
        forwards += page
    edge = sys.maxsize
    while page := list(store.transcript(id, before=edge, limit=size)):
        backwards, edge = page + backwards, page[0].seq
    assert forwards == whole and backwards == whole
    for _ in range(5):
        low, high = sorted(rng.randrange(author.log.seq + 3) for _ in range(2))
        inside = [line for line in lines if low < line[0].seq < high]
        assert lines_of(store.transcript(id, after=low, before=high)) == inside
        assert lines_of(store.transcript(id, after=low, before=high, limit=3)) == inside[:3]
        earlier = [line for line in lines if line[0].seq < high]
        assert lines_of(store.transcript(id, before=high, limit=3)) == earlier[-3:]
    everything = repr(whole)
    assert [word for word in author.replaced_words() if word in everything] == []
    return whole


@pytest.mark.parametrize("seed", range(12))
def test_pages_make_the_whole_transcript(home, reader, monkeypatch, seed):
    author = Author(home, seed)
    author.write(40)
    assert_pages_make_the_whole(reader, author)  # with no index at first
    author.write(20)
    monkeypatch.setattr(mentions, "READ_WHOLE_UP_TO", author.log.size - 1)  # the index stays stale
    whole = assert_pages_make_the_whole(reader, author)
    results = [entry for entry in whole if entry.text in author.names]
    assert results and all(entry.name == author.names[entry.text] for entry in results)
    assert len(results) == len({entry.text for entry in results})
    everything = repr(whole)
    assert all(words[-1] in everything for words in author.said.values())
    author.damage()
    assert_pages_make_the_whole(reader, author)


def test_a_replacement_that_another_process_has_just_written_counts(store, monkeypatch):
    with store.create_session() as session, session.turn("go") as turn:
        secret = turn.tool_result(turn.tool_call("cat"), "the secret")
        for number in range(200):
            turn.add_message(say(str(number)))
    assert [e.text for e in store.transcript(session.id, limit=3)][-1] == "the secret"
    monkeypatch.setattr(mentions, "READ_WHOLE_UP_TO", 5000)
    code = "with store.resume(sys.argv[2]) as s: s.replace_message(sys.argv[3], eval(sys.argv[4]))"
    body = {
        "role": "tool",
        "toolCallId": store.messages(session.id)[2]["toolCallId"],
        "content": "-",
    }
    output(python(code, store.home, session.id, secret, body))
    *_, result = store.transcript(session.id, limit=3)
    assert (result.text, result.name, result.message_id) == ("-", "cat", secret)


def test_an_edit_that_the_index_missed_shows_as_damage_on_its_page(home, reader):
    log = Log(home)
    for number in range(30):
        log.turn(f"prompt {number}", "x" * 10_000)
    reader.sync()
    log.path.write_bytes(log.path.read_bytes().replace(b"prompt 3", b"PROMPT 3"))
    log.turn("more")
    page = list(reader.transcript(log.id, after=12, limit=4))
    assert "damage" in [entry.kind for entry in page]
    assert page == [entry for entry in reader.transcript(log.id) if 12 < entry.seq <= page[-1].seq]


def test_following_starts_after_any_line_and_shows_a_result_once(home, reader):
    log = Log(home).turn("old", "older")
    log.start("new")
    log.add("tool_completed", toolUseId="c", toolName="ls", result="a.txt")
    found = reader.transcript(log.id, after=4, follow=True)
    assert [entry.text for entry in islice(found, 2)] == ["new", "a.txt"]
    log.say("a.txt", "tool", toolCallId="c")
    log.replace(log.say("secret"), "done")
    assert next(found).text == "done"
    reader.close()
    assert list(found) == []


def test_a_follower_stops_at_its_limit(home, reader):
    log = Log(home).turn("one", "two")
    assert [entry.text for entry in reader.transcript(log.id, limit=2, follow=True)] == [
        "one",
        "two",
    ]


def test_a_call_id_that_is_used_again_hides_no_other_call(home, reader):
    log = Log(home)
    log.start("go")
    log.add("tool_completed", toolUseId="c1", toolName="ls", result="first", isError=True)
    log.tool("cat", {}, "second")
    results = [(e.name, e.text, e.is_error) for e in reader.transcript(log.id) if e.call_id]
    assert results == [("ls", "first", True), ("cat", "{}", False), ("cat", "second", False)]


def test_a_replacement_past_a_newer_line_counts(home, reader):
    log = Log(home)
    secret = log.start("secret")
    log.add("future", v=2).replace(secret, "-", "user")
    assert [kind for kind, _ in shown(reader, log.id)] == ["prompt", "damage"]
    assert shown(reader, log.id)[0] == ("prompt", "-")


@pytest.mark.parametrize(
    "wrong", [{"after": -1}, {"before": "9"}, {"limit": 1.5}, {"before": 3, "follow": True}]
)
def test_bad_bounds_are_refused_at_the_call(home, reader, wrong):
    with pytest.raises(namzu_store.InvalidInputError):
        reader.transcript(Log(home).id, **wrong)


@pytest.mark.parametrize("seed", range(4))
def test_a_log_that_was_indexed_while_short_is_paged_by_the_index_later(
    home, reader, monkeypatch, seed
):
    author = Author(home, seed)
    author.write(40)
    monkeypatch.setattr(mentions, "READ_WHOLE_UP_TO", author.log.size)
    reader.sync()
    assert plain_sqlite(home / "index.sqlite", "SELECT count(*) FROM _mentions") == "0"
    author.write(5)
    reader.sync()
    whole = assert_pages_make_the_whole(reader, author)
    monkeypatch.setattr(mentions, "READ_WHOLE_UP_TO", 1 << 30)
    assert list(reader.transcript(author.log.id)) == whole
