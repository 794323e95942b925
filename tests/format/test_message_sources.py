"""A message's `source`, which the SDK limits to shapes that it knows."""

import pytest

from tests.format_checker import check_log

SOURCES = [
    {"type": "runtime-context", "kind": "steering"},
    {"type": "runtime-context", "kind": "ours"},
    {"type": "runtime-context", "kind": ["steering"]},
    {"type": "runtime-context", "kind": "steering", "deliveryRef": 1},
    {"type": "runtime-context"},
    {"type": "namzu_store.source", "value": None},
    {"type": "namzu_store.source", "kind": "steering"},
    {"type": {}},
    "runtime-context",
    None,
]


@pytest.mark.parametrize("size", [1, 5 << 20], ids=["in a line", "spilled"])
def test_any_source_comes_back_equal_from_every_record(store, size):
    sources = SOURCES if size == 1 else SOURCES[1:2]
    bodies = [{"role": "user", "content": "x" * size, "source": source} for source in sources]
    with store.create_session("/work") as session:
        session.compact(bodies)
        for body in bodies:
            session.add_message(body)
        for body in bodies:
            session.replace_message(session.add_message("draft"), body)
    assert [body["source"] for body in bodies] == sources
    assert store.messages(session.id) == bodies * 3
    assert store.messages(session.id, last=1) == bodies[-1:]
    assert [entry.body for entry in store.transcript(session.id) if entry.body] == bodies * 2
    assert store.messages(store.replay.fork(session.id)) == bodies * 3


def test_a_source_that_the_sdk_knows_is_stored_as_it_is(store):
    with store.create_session("/work") as session:
        session.add_message({"role": "user", "content": "stop", "source": SOURCES[0]})
    records = check_log(store.files(session.id).log)
    assert [r["content"]["source"] for r in records if r["type"] == "message"] == SOURCES[:1]
