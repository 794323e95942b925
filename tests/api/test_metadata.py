import pytest

from namzu_store import ExternalRef, InvalidInputError
from tests.support import chat


def test_metadata_comes_back_equal_and_is_replaced_whole(store):
    given = {"plan": "free", "seats": 2**70, "trial": None, "ü": {"a": [1.0, True]}}
    id = chat(store, metadata=given)
    assert repr(store.get(id).metadata) == repr(given)
    assert [s.id for s in store.sessions(metadata={"plan": "free", "trial": None})] == [id]
    assert store.sessions(metadata={"missing": None}) == []
    with store.resume(id) as session:
        session.set_metadata({"plan": "pro"})
    assert (
        store.sessions(metadata={"plan": "free"}) == store.sessions(metadata={"trial": None}) == []
    )
    assert store.sql("select metadata ->> 'plan' as plan from sessions") == [{"plan": "pro"}]
    assert {store.get(id), *store.sessions(metadata={"plan": "pro"})} == {store.get(id)}


def test_get_or_create_gives_it_only_to_a_new_session(store):
    for plan in ("pro", "free"):
        store.get_or_create(ExternalRef("web", "1"), metadata={"plan": plan}).close()
    assert [s.metadata for s in store.sessions()] == [{"plan": "pro"}]


def test_a_fork_and_a_tombstone_keep_it(store, tmp_path):
    id = chat(store, metadata={"user": 7})
    fork = store.replay.fork(id)
    store.archive.put(id, tmp_path / "cold")
    assert {s.id for s in store.sessions(metadata={"user": 7}, archived=True)} == {id, fork}


@pytest.mark.parametrize(
    "wrong",
    [
        [],
        {1: 1},
        {"a": (1,)},
        {"a": "\ud800"},
        {"a": "x" * 70_000},
        dict.fromkeys(map(str, range(257))),
    ],
)
def test_what_cannot_be_kept_is_refused(store, wrong):
    with pytest.raises(InvalidInputError, match="metadata"):
        store.create_session(metadata=wrong)
    assert store.sessions() == []


def test_as_many_filters_as_a_session_can_meet_are_taken(store):
    names = [str(n) for n in range(256)]
    id = chat(store, tags=names, metadata=dict.fromkeys(names, 1))
    wanted = {"tag": names, "metadata": dict.fromkeys(names, 1)}
    assert [s.id for s in store.sessions(**wanted)] == [id]
    assert store.search("hello", **wanted, annotations=dict.fromkeys(names)) == []
