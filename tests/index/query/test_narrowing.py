"""The short ways to a tenant's or a project's rows give what the long way would."""

import random

import pytest

from namzu_store import ExternalRef
from namzu_store.index.build import derive
from namzu_store.index.query import search
from namzu_store.log import reader as log_reader
from tests.support import chat


@pytest.mark.parametrize("rank_all_up_to", [30, 10_000])
def test_a_tenants_hits_are_its_share_of_the_owners(store, monkeypatch, rank_all_up_to):
    chance, own = random.Random(1), set()
    for _ in range(8):
        with store.create_session("/work") as session, session.batch():
            for _ in range(chance.choice([3, 60])):
                session.add_message("red green blue")
        said = " ".join(chance.choices(["red", "green", "blue"], k=4))
        own.add(chat(store.for_tenant("a"), said))
    monkeypatch.setattr(search, "RANK_ALL_UP_TO", rank_all_up_to)
    monkeypatch.setattr(search, "_ENOUGH_CANDIDATES", 1)
    monkeypatch.setattr(search, "_FIRST_WINDOW", 2)
    for text in ("red", "red blue", '"red green"', "gr*"):
        share = [hit for hit in store.search(text, None) if hit.session_id in own]
        assert share
        assert store.for_tenant("a").search(text, None) == share
        assert store.for_tenant("a").search(text, 2) == share[:2]


def test_a_tenant_finds_the_tags_and_references_of_a_log_read_in_parts(store, monkeypatch):
    monkeypatch.setattr(derive, "_BYTES_A_MESSAGE", 1000)
    monkeypatch.setattr(log_reader, "_CHUNK", 2000)
    view = store.for_tenant("a")
    with view.create_session("/work", ref=ExternalRef("p", "1"), tags=["t"]) as session:
        for _ in range(20):
            session.add_message("more")
    assert [found.id for found in view.sessions(tag="t")] == [session.id]
    assert view.refs("p") == {"1": session.id}


def test_a_project_is_found_by_its_name_and_folder_of_today(store):
    for view in (store, store.for_tenant("a")):
        session_id = chat(view, cwd="/old")
        for name in ("first", "second"):
            view.projects.configure("/old", name=name)
            assert [found.id for found in view.sessions(project=name)] == [session_id]
        view.projects.move("/old", "/new")
        assert view.sessions(project="first") == view.sessions(project="/old") == []
        assert [found.id for found in view.sessions(project="/new")] == [session_id]


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 12])
def test_any_start_or_end_of_an_id_finds_it(store, length):
    view = store.for_tenant("a")
    session_id = chat(view)
    for asker in (store, view):
        assert asker.get(session_id[:length]).id == asker.get(session_id[-length:]).id == session_id
