"""Deleting sessions."""

from contextlib import closing
from functools import partial

import apsw
import pytest

import namzu_store
from namzu_store import SessionBusyError
from tests.support import chat, on_disk, say


def test_delete_is_guarded_idempotent_and_leaves_no_trace(store, home, refuses):
    kept = chat(store, "bystander")
    with store.create_session("/work", "zebrafish") as session, session.turn("zebrafish") as turn:
        session.replace_message(turn.add_message(say("x" * (5 << 20) + " zebrafish")), say("no"))
        with turn.spawn("zebrafish") as child, child.turn("zebrafish") as inner:
            inner.add_usage(prompt_tokens=5)
            inner.spawn("grandchild").close()
        other = session.spawn("other")
        other.close()
        assert store.search("zebrafish")
        with pytest.raises(SessionBusyError):
            store.delete(session.id, subtree=True)
    for id in (session.id, other.id):
        refuses("attached", store.delete, id)
    assert len(store.delete(child.id, subtree=True)) == 2
    assert store.tree(session.id)[0].total_tokens == 0
    assert store.delete(session.id, subtree=True) == [session.id, other.id]
    assert store.delete(session.id) == [] and store.get(session.id) is None
    assert on_disk(home, "zebrafish") == [] and not list(home.glob(f"projects/*/{session.id}*"))
    assert [hit.session_id for hit in store.search("bystander")] == [kept]
    with store._home.index.database.connection() as db:
        db.execute("insert into _words (_words) values ('integrity-check')")


def test_words_of_a_log_that_was_repaired_leave_with_it_too(store, home):
    id = chat(store, "zebrafish")
    store.sync()
    log = store.files(id).log
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    store.sync()
    store.repair(id)
    store.sync()
    store.delete(id)
    assert on_disk(home, "zebrafish") == []


def test_an_unlinked_child_survives_the_parent_whose_folder_it_is_in(store):
    with store.create_session() as session, session.turn("go") as turn, turn.spawn("c") as child:
        child.add_message("mine")
    store.delegation.unlink(child.id)
    store.delete(session.id)
    assert [(s.id, s.parent_id, s.messages) for s in store.sessions()] == [(child.id, None, 1)]


def test_a_deleted_childs_description_leaves_a_parent_that_goes_on_writing(store, home):
    with store.create_session() as session, session.turn("go") as turn:
        for description in ("zebrafish", "stays"):
            turn.spawn(description).close()
        turn.checkpoint("before")
        store.delete(store.children(session.id)[0].id, subtree=True)
        turn.checkpoint("after")
        with pytest.raises(SessionBusyError):
            store.resume(session.id)
    assert on_disk(home, "zebrafish") == [] and store.verify() == []
    assert [child.edge.description for child in store.children(session.id)] == ["stays"]
    assert [point.state for point in store.replay.checkpoints(session.id)] == ["before", "after"]


def test_it_leaves_a_former_parent_and_a_cold_one_too(store, home, tmp_path):
    former, cold, child = chat(store), chat(store), chat(store)
    store.delegation.link(former, child, description="zebrafish")
    store.delegation.unlink(child)
    store.delegation.link(cold, child, description="zebrafish")
    store.archive.put(cold, tmp_path / "cold")
    store.delete(child, subtree=True)
    assert on_disk(home, "zebrafish") == []
    store.archive.restore(cold)
    assert on_disk(home, "zebrafish") == []


def test_a_deleted_note_takes_all_its_versions(store, home):
    note, kept = (store.memory.create("title", text) for text in ("zebrafish", "stays"))
    store.memory.update(note.id, content="zebrafish again")
    store.sync()
    assert store.memory.delete(note.id) and on_disk(home, "zebrafish") == []
    assert store.memory.list().notes == [kept]


def _child(store):
    with store.create_session() as session, session.spawn("zebrafish") as child:
        return partial(store.delete, child.id, subtree=True)


DELETIONS = {
    "session": lambda store: partial(store.delete, chat(store, "zebrafish")),
    "child": _child,
    "note": lambda store: partial(store.memory.delete, store.memory.create("n", "zebrafish").id),
    "retention": lambda store: (
        chat(store, "zebrafish") and partial(store.archive.retain, keep_per_project=0, delete=True)
    ),
}


@pytest.mark.parametrize("kind", DELETIONS)
def test_a_second_index_loses_the_text_too(store, home, kind):
    delete = DELETIONS[kind](store)
    with namzu_store.open(home, home / "second.sqlite") as second:
        second.sync()
        assert delete() and on_disk(home, "zebrafish") == []
        assert second.search("zebrafish") == []


def test_another_releases_index_is_discarded_and_not_built_again(store, home, discards):
    id, path = chat(store, "zebrafish"), home / "second.sqlite"
    with namzu_store.open(home, path) as second:
        second.sync()
    with closing(apsw.Connection(str(path))) as live:
        live.execute("PRAGMA user_version = 9999; BEGIN; SELECT * FROM sessions").fetchall()
        store.delete(id)
        assert not path.exists() and on_disk(home, "zebrafish") == []
    assert ["another release" in why for why in discards()] == [True]


def test_a_restored_session_leaves_no_bundle_in_the_home(store, home):
    store.archive.put(id := chat(store), home / "cold")
    store.archive.restore(id)
    assert list((home / "cold").iterdir()) == []
