"""Retention deletes whole trees, and leaves what is in use or waits for a person."""

import os
from datetime import timedelta

import pytest

from namzu_store import InvalidInputError
from namzu_store.engine.home_lock import HomeLock
from namzu_store.index.keeper import Index
from namzu_store.operations import archive
from tests.logs import Log
from tests.support import chat, files_of, on_disk, run

FUTURE = "2999-01-01"


def left(store):
    return {session.id for session in store.sessions(None, children=True, archived=True)}


def tree(store, prompt="go"):
    with store.create_session("/work") as parent, parent.turn(prompt) as turn:
        turn.spawn("child").close()
    return parent.id, store.children(parent.id)[0].id


def test_deleting_takes_cold_sessions_and_whole_trees_after_a_dry_run(store, home):
    family, cold = tree(store, "walrus"), chat(store, "walrus")
    store.archive.put(cold, "cold")
    newest, before = chat(store), files_of(home)
    planned = store.archive.retain(keep_per_project=1, delete=True, dry_run=True)
    assert {s.id for s in planned} == {*family, cold} and files_of(home) == before
    assert store.archive.retain(idle_for="1h", delete=True) == []
    assert store.archive.retain(keep_per_project=1, delete=True) == planned
    assert left(store) == {newest} and os.listdir("cold") == [] and not on_disk(home, "walrus")


def test_a_tree_is_as_old_as_its_newest_session(store):
    parent, child = tree(store)
    with store.resume(child) as session:
        while store.get(child).updated_at <= store.get(parent).updated_at:
            session.add_message("later")
    assert store.archive.retain(idle_for=store.get(child).updated_at, delete=True) == []
    assert len(store.archive.retain(idle_for=FUTURE, delete=True)) == 2


@pytest.mark.parametrize("how", [{"folder": "cold"}, {"delete": True}])
@pytest.mark.parametrize("request_", [None, {"question": "ok?"}])
@pytest.mark.parametrize("which", [0, 1])
def test_a_tree_that_waits_for_a_person_is_left(store, how, request_, which):
    family, other = tree(store), chat(store)
    with store.resume(family[which]) as session:
        session.turn("ask").pause("wait", request=request_)
    for dry_run in (True, False):
        assert [s.id for s in store.archive.retain(idle_for=FUTURE, dry_run=dry_run, **how)] == [
            other
        ]


def test_a_busy_tree_is_left_but_an_interrupted_turn_is_no_reason(store):
    family = tree(store)
    with store.create_session("/work") as crashed:
        crashed.turn("never ended")
    with store.resume(family[1]):
        assert [s.id for s in store.archive.retain(idle_for=FUTURE, delete=True)] == [crashed.id]
    assert left(store) == set(family)


def test_a_damaged_session_is_left_with_a_warning(reader, caplog):
    log = reader.files(session_id := chat(reader)).log
    log.write_bytes(log.read_bytes().replace(b"hello", b"Hello"))
    assert reader.archive.retain(idle_for=FUTURE, delete=True) == []
    assert f"{session_id} is damaged" in caplog.text


@pytest.mark.parametrize("change", ["message", "link"])
def test_what_changes_just_before_the_lock_is_not_deleted(store, monkeypatch, change):
    (parent, child), other, exclusive = tree(store), chat(store), HomeLock.exclusive
    kept = {parent, child}

    def late(lock):
        monkeypatch.setattr(HomeLock, "exclusive", exclusive)
        if change == "link":
            kept.add(new := chat(store))
            store.delegation.link(new, parent)
        else:
            with store.resume(child) as session:
                session.add_message("still here")
        return exclusive(lock)

    monkeypatch.setattr(HomeLock, "exclusive", late)
    assert [s.id for s in store.archive.retain(idle_for=FUTURE, delete=True)] == [other]
    assert left(store) == kept


def test_what_changes_just_before_the_lock_is_not_archived(store, monkeypatch):
    session_id, put = chat(store), archive.put

    def late(*arguments, **options):
        with store.resume(session_id) as session:
            session.add_message("still here")
        return put(*arguments, **options)

    monkeypatch.setattr(archive, "put", late)
    assert store.archive.retain("cold", idle_for=FUTURE) == [] and not store.get(session_id).bundle


def test_many_sessions_share_one_clean_up_of_the_index(reader, home, monkeypatch):
    for _ in range(30):
        Log(home).say("old")
    erased, erase = [], Index.erase
    monkeypatch.setattr(Index, "erase", lambda *given: erased.append(erase(*given)))
    assert len(reader.archive.retain(idle_for=FUTURE, delete=True)) == 30
    assert len(erased) == 1 and left(reader) == set()


def test_a_tenant_deletes_only_its_own(store):
    others = {chat(store), chat(store.for_tenant("other"))}
    own = chat(acme := store.for_tenant("acme"))
    assert [s.id for s in acme.archive.retain(idle_for=FUTURE, delete=True)] == [own]
    assert left(store) == others


def test_the_command_asks_before_it_deletes(store, home, monkeypatch):
    session_id, prune = chat(store), ("prune", "--keep", 0, "--delete")
    with pytest.raises(InvalidInputError, match="not both"):
        store.archive.retain("cold", keep_per_project=0, delete=True)
    monkeypatch.setenv("NAMZU_ARCHIVE", "cold")
    run(home, *prune, "--to", "cold", "--yes", code=2)
    run(home, *prune, input="n\n", code=1)
    assert "Would delete 1 session" in run(home, *prune, "--dry-run").stderr
    assert left(store) == {session_id}
    assert "Deleted 1 session" in run(home, *prune, "--yes").stderr and left(store) == set()


@pytest.mark.parametrize("policy", [{}, {"idle_for": timedelta(days=-30)}])
def test_deleting_needs_a_policy_that_makes_sense(store, policy):
    id = chat(store)
    with pytest.raises(InvalidInputError):
        store.archive.retain(delete=True, **policy)
    assert left(store) == {id}


def test_the_question_before_pruning_has_the_date(store, home):
    chat(store)
    asked = run(home, "prune", "--idle-for", "2999-01-02", "--delete", input="n\n", code=1)
    assert "Delete 1 session idle since before 2999-01-02 00:00 UTC for good?" in asked.stderr
