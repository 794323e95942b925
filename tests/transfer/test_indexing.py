"""An import's sessions are indexed a step at a time while it runs."""

import apsw
import pytest

from namzu_store.api.queries import scope_of
from namzu_store.transfer import indexing


@pytest.fixture
def backlog(store, monkeypatch):
    """It has five new logs, each from ten bytes, and a step is of twenty."""
    monkeypatch.setattr(indexing, "_A_STEP", 20)
    monkeypatch.setattr(indexing, "_LARGEST_BACKLOG", 60)
    store.sync()
    home = scope_of(store).home
    made = indexing.Backlog(home.index)
    for _ in range(5):
        with store.create_session() as session:
            made.add([home.relative(home.finder.locate(session.id).path)], 10)
    return made


@pytest.fixture
def db(backlog, home):
    connection = apsw.Connection(str(home / "index.sqlite"))
    yield connection
    connection.close()


def indexed(db):
    return db.execute("SELECT count(*) FROM sessions").get


def test_steps_leave_less_than_one_for_the_end(backlog, db):
    assert [(backlog.step(), indexed(db)) for _ in range(3)] == [(True, 2), (True, 4), (False, 4)]


def test_a_large_backlog_is_indexed_at_once(backlog, db):
    backlog.add([], 10)
    assert indexed(db) == 5 and not backlog.step()


def test_a_step_gives_way_to_another_writer_and_loses_nothing(backlog, db, store):
    db.execute("BEGIN IMMEDIATE")
    assert not backlog.step()
    db.execute("ROLLBACK")
    assert len(store.sessions()) == 5
