"""Readers, while a session's files move."""

import pytest

from namzu_store import NotFoundError
from tests.support import contents, output, python

SHUTTLE = """
with namzu_store.open(sys.argv[1]) as store:
    for _ in range(40):
        store.archive.put(sys.argv[2], "cold")
        store.archive.restore(sys.argv[2])
"""


@pytest.fixture
def family(store):
    with store.create_session("/work") as s, s.turn("go") as turn, turn.spawn("c") as child:
        child.add_message("hi")
    return s.id, child.id


@pytest.mark.slow
def test_nothing_goes_missing_while_a_parent_is_archived_and_restored(store, home, family):
    parent, child = family
    mover = python(SHUTTLE, home, parent)
    try:
        while mover.poll() is None:
            assert store.get(parent) and store.get(child)
            assert [session.id for session in store.children(parent)] == [child]
            assert contents(store.messages(child)) == ["hi"]
    finally:
        output(mover)


@pytest.mark.parametrize("move", ["archive", "project"])
def test_a_follower_keeps_up_with_a_log_that_moves(store, family, move):
    parent, child = family
    follower = store.follow(child, timeout=5)
    for _ in list(store.records(child)):
        next(follower)
    store.archive.put(parent, "cold") if move == "archive" else store.projects.move("/work", "/new")
    with store.resume(child) as writer:
        writer.add_message("later")
    assert next(r for r in follower if r.type == "message").data["content"]["content"] == "later"
    store.archive.put(child, "cold")
    with pytest.raises(NotFoundError, match="deleted or archived"):
        list(follower)
