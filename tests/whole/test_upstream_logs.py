"""Logs that the SDK's authors made, and the answers that belong to them."""

import json

import pytest

import namzu_store
from tests.support import contents, run, sample


@pytest.fixture
def upstream(tmp_path):
    folder = sample("upstream-logs", tmp_path / "upstream")
    run(folder / "home", "rebuild")
    with namzu_store.open(folder / "home") as store:
        yield store, json.loads((folder / "ANSWERS.json").read_text())


def test_rows_statuses_and_folds(upstream):
    store, answers = upstream
    assert len(store.sessions(children=True)) == len(answers["sessions"])
    for id, expected in answers["sessions"].items():
        (row,) = store.sql("select * from sessions where id = ?", [id])
        assert {name: row[name] for name in expected["row"]} == expected["row"]
        assert store.get(id).status == expected["status"]
        if expected["fold"] is None:
            with pytest.raises(namzu_store.DamagedDataError):
                store.messages(id)
        else:
            assert contents(store.messages(id)) == expected["fold"]


@pytest.mark.parametrize("exact", [False, True])
def test_searches(upstream, exact):
    store, answers = upstream
    for text, expected in answers["search"].items():
        assert sorted({hit.session_id for hit in store.search(text, exact=exact)}) == expected


def test_the_broken_log_fails_at_its_line(upstream):
    store, answers = upstream
    assert {p.log_path[-42:-6]: p.seq for p in store.problems()} == answers["broken"]


def test_every_log_can_be_shown_repaired_and_appended_to(upstream):
    store, answers = upstream
    for id in answers["sessions"]:
        assert "hunter2" not in run(store.home, "show", id).stdout
        store.repair(id)
        with store.resume(id) as session:
            session.add_message("one more")
        assert store.messages(id)[-1]["content"] == "one more"
    assert store.verify() == []
