"""Threads of sessions."""

import pytest

from namzu_store import RefusedError
from tests.support import chat, files_of


def test_the_archive_gate_of_a_thread(store, home):
    first, second = chat(store, thread="t"), chat(store, thread="t")
    assert [s.id for s in store.threads.sessions("t", "/work")] == [first, second]
    assert [s.thread for s in store.sessions(thread="t")] == ["t", "t"]
    with store.resume(first) as session:
        session.turn("go").pause("ask")
        with pytest.raises(RefusedError, match=first) as error:
            store.threads.archive("t", "/work")
        assert error.value.blockers == (first,)
        session.abandon_turn()
        assert store.threads.archive("t", "/work") == store.threads.archive("t", "/work")
        before = files_of(home)
        for refused in (
            lambda: store.create_session("/work", thread="t"),
            lambda: session.spawn("child"),
            lambda: store.delegation.handoff(second, "x", expected_version=0),
            lambda: store.replay.fork(second),
            lambda: store.threads.delete("t", "/work"),
        ):
            with pytest.raises(RefusedError):
                refused()
        assert files_of(home) == before
    for id in (first, second):
        store.delete(id)
    store.threads.delete("t", "/work")
    assert store.threads.list("/work") == [] and not store.threads.create("t", "/work").archived
