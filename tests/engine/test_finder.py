"""Finding a session in a home that is too large to walk for each unknown id."""

import pytest

import namzu_store
from namzu_store import ExternalRef, transfer
from namzu_store.api.queries import scope_of
from namzu_store.format import ids
from namzu_store.log import census
from namzu_store.operations import writers
from tests.logs import Log, new_id
from tests.support import chat, contents


@pytest.fixture
def large(home, reader, monkeypatch):
    monkeypatch.setattr(census, "_SHORTEST_TERM", 3600)
    for number in range(70):
        Log(home, f"p{number}")
    reader.sync()
    return reader


@pytest.fixture
def other(home, tmp_path):
    """As another process, with an index of its own."""
    with namzu_store.open(home, tmp_path / "other.sqlite") as store:
        yield store


def test_what_another_store_made_is_found_at_once(large, other):
    ref = ExternalRef("web", "1")
    with other.create_session("/new", ref=ref) as made, made.turn("go") as turn:
        (child := turn.spawn("child")).close()
    other.projects.move("/new", "/moved")
    assert contents(large.messages(made.id)) == ["go"] and large.messages(child.id) == []
    with large.get_or_create(ref, "/elsewhere") as again:
        assert again.id == made.id
    assert len(large.sessions(None)) == 71 and large.sync().problems == []


def test_a_session_from_a_bundle_is_found_though_its_id_is_old(large, other, tmp_path):
    with namzu_store.open(tmp_path / "away") as away:
        id = chat(away, ref=ExternalRef("web", "1"))
        transfer.export_bundle(away, [id], "bundle")
    transfer.import_history(other, "bundle", "bundle")
    assert contents(large.messages(id)) == ["hello", "hi"]


def test_another_programs_log_is_found_by_a_new_id_or_after_a_refresh(large, home):
    old = Log(home, "p1", id=new_id())
    assert large.get(old.id) is None
    large.refresh()
    assert large.get(old.id) and large.get(Log(home, "p1", id=ids.new_id()).id)


def test_a_creator_that_has_just_looked_still_meets_a_rival_in_another_project(store, home):
    ref = namzu_store.ExternalRef("web", "chat")
    with namzu_store.open(home) as rival:
        rival.create_session("/there", ref=ref).close()
    with pytest.raises(namzu_store.RefusedError, match="exists"):
        writers.of_new_session(scope_of(store), "/here", None, ref, was_looked_for=True)
    assert len(store.sessions()) == 1
