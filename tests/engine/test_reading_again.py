"""What a process remembers of a log never changes what a read gives."""

import random
import tracemalloc
from itertools import islice

import pytest

import namzu_store
from namzu_store.engine import contexts, saved
from namzu_store.format import chain
from namzu_store.recent import Recent
from tests.engine.tangled_logs import Author
from tests.support import BIG, contents, say


def rewrite(log, old, new):
    """In place, as an editor may."""
    data = log.read_bytes()
    assert old in data
    with log.open("r+b") as file:
        file.write(data.replace(old, new, 1))


def states(store, id, name="state", most=None):
    return [entry.value for entry in islice(store.data(id, name), most)]


@pytest.mark.parametrize("seed", range(10))
def test_messages_are_those_of_the_whole_fold_at_every_step(home, reader, seed):
    author = Author(home, seed)
    for _ in range(30):
        author.write(author.rng.randrange(1, 3))
        id, last = author.log.id, author.rng.randrange(1, 9)
        assert reader.messages(id) == reader.messages(id, intact=True)
        assert reader.messages(id, last=last) == reader.messages(id, last=last, intact=True)


def test_a_chat_is_parsed_once(store, monkeypatch):
    with store.create_session() as session:
        session.add_message("first")
        store.messages(session.id)
        monkeypatch.setattr(contexts, "_folded", None)
        for number in range(3):
            session.add_message(say(str(number)))
            assert contents(store.messages(session.id, last=1)) == [str(number)]


def test_a_caller_may_change_what_it_got(store):
    with store.create_session() as session:
        session.add_message(say([{"type": "text", "text": "kept"}]))
        session.add_data("state", {"list": [1]})
    for _ in range(3):
        (message,), (state,) = store.messages(session.id), states(store, session.id)
        assert (message["content"].pop()["text"], state["list"].pop()) == ("kept", 1)


@pytest.mark.parametrize("grows", [False, True])
def test_an_edit_of_a_message_that_was_read_before_is_reported(reader, grows):
    with reader.create_session() as session:
        for word in ("one", "two", "three"):
            session.add_message(word)
            reader.messages(session.id), reader.sessions()
        rewrite(reader.files(session.id).log, b'"one"', b'"One"')
        if grows:
            session.add_message("four")
        with pytest.raises(namzu_store.DamagedDataError):
            reader.messages(session.id, last=1)
    assert reader.sessions()[0].damaged


def test_a_spill_is_read_every_time(reader):
    with reader.create_session() as session:
        session.add_message(BIG)
        session.add_data("state", BIG)
    assert contents(reader.messages(session.id)) == states(reader, session.id) == [BIG]
    for spill in reader.files(session.id).log.with_suffix("").glob("tool-results/*.txt"):
        spill.unlink()
    for read in (reader.messages, lambda id: states(reader, id)):
        with pytest.raises(namzu_store.DamagedDataError, match="missing"):
            read(session.id)


def test_what_was_redacted_or_deleted_is_not_given_again(store):
    ref = namzu_store.ExternalRef("web", "chat")
    for said in ("a hidden word", "a second life of the same id"):
        with store.create_session(ref=ref) as session:
            session.add_message(said)
            session.add_data("state", said)
        assert contents(store.messages(session.id)) == states(store, session.id) == [said]
        store.redact(said[2:8])
        assert said[2:8] not in repr((store.messages(session.id), states(store, session.id)))
        store.delete(session.id)


@pytest.mark.parametrize("seed", range(6))
def test_data_comes_newest_first_however_far_it_was_read_before(store, monkeypatch, seed):
    monkeypatch.setattr(saved, "_REMEMBERED_OF_A_LOG", 5000)
    rng, stored = random.Random(seed), {"a": [], "b": []}
    with store.create_session() as session:
        for number in range(80):
            name = rng.choice("ab")
            if rng.random() < 0.2:
                session.add_message("namzu_store.data")
            elif rng.random() < 0.7:
                stored[name].insert(0, value := [number, "x" * rng.choice([0, 0, 900, 6000])])
                session.add_data(name, value)
            name, most = rng.choice("ab"), rng.choice([1, 2, 5, None])
            assert states(store, session.id, name, most) == stored[name][:most]


def test_data_that_was_read_is_not_parsed_again(store, monkeypatch):
    with store.create_session() as session:
        for number in range(100):
            session.add_data("state", number)
        assert len(states(store, session.id)) == 100
        session.add_data("state", 100)
        parsed, parse = [], chain.parse
        monkeypatch.setattr(chain, "parse", lambda *a, **k: parsed.append(1) or parse(*a, **k))
        assert states(store, session.id, most=90) == [*range(100, 10, -1)]
        assert len(parsed) == 2


@pytest.mark.parametrize("grows", [False, True])
@pytest.mark.parametrize("edited", [b'\\"one', b"between", b'\\"two'])
def test_an_edit_of_data_that_was_read_before_is_reported(reader, edited, grows):
    with reader.create_session() as session:
        for word in ("one", "two", "three"):
            session.add_data("state", word)
            session.rename("between")
        assert len(states(reader, session.id)) == 3
        if grows:
            session.add_data("state", "four")
    rewrite(reader.files(session.id).log, edited, edited.upper())
    for _ in range(2):
        with pytest.raises(namzu_store.DamagedDataError):
            states(reader, session.id)


def test_dense_messages_are_remembered_in_little_memory(store):
    with store.create_session() as session:
        session.add_message(say([{"a": [number % 9]} for number in range(11_000)]))
    tracemalloc.start()
    store.messages(session.id)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 3 * store.files(session.id).log.stat().st_size


def test_the_cache_keeps_the_latest_within_twice_its_room():
    recent = Recent(100)
    for key in range(50):
        for size in (5, 10):
            recent.put(key, size, size)
    kept = [key for key in range(50) if recent.get(key)]
    assert 10 <= len(kept) <= 20 and kept == [*range(50 - len(kept), 50)]
