"""Warnings that the SDK's sweep would delete sessions."""

import shutil

import pytest

import namzu_store
from namzu_store import transfer
from tests.logs import Log
from tests.support import ROOT, chat, run


@pytest.mark.parametrize(
    ("swept", "settings", "days"),
    [
        (False, None, None),
        (False, "theme: dark\n", None),
        (True, None, 30),
        (True, "# cleanupPeriodDays: 3650\n", 30),
        (True, "cleanupPeriodDays: 0\n", 30),
        (False, "theme: dark\r\ncleanupPeriodDays: 7\r\n", 7),
        (True, "cleanupPeriodDays: 3650  # keep\n", None),
    ],
)
def test_verify_warns_of_a_sweep_and_finds_no_problem(store, home, caplog, swept, settings, days):
    chat(store)
    if swept:
        (home / ".last-cleanup").write_text("{}")
    if settings:
        (home / "config.yaml").write_text(settings)
    assert store.verify() == []
    warned = [(name, f"idle for {days} days" in text) for name, _, text in caplog.record_tuples]
    assert warned == ([("namzu_store", True)] if days else [])


def test_the_commands_warn_on_stderr_and_succeed(home, tmp_path):
    (home / ".last-cleanup").write_text("{}")
    (tmp_path / "source").mkdir()
    for command in (["import", "claude-code", tmp_path / "source"], ["verify"]):
        done = run(home, *command)
        assert "cleanupPeriodDays" in done.stderr and "cleanupPeriodDays" not in done.stdout


def test_repeated_imports_warn_once(store, home, tmp_path, caplog):
    (home / ".last-cleanup").write_text("{}")
    (tmp_path / "source").mkdir()
    for _ in range(2):
        transfer.import_history(store, "claude-code", tmp_path / "source")
    assert caplog.text.count("cleanupPeriodDays") == 1


def test_verify_names_the_children_that_the_first_release_left_without_a_log(tmp_path, caplog):
    home = shutil.copytree(ROOT / "tests/compatibility/1/home", tmp_path / "kept [1]")
    (home / ".last-cleanup").write_text("{}")
    (tombstone,) = home.glob("projects/*/*.tombstone")
    with namzu_store.open(home) as store:
        store.verify()
        assert "archive it again" not in caplog.text
        parent = Log(home, tombstone.parent.name, id=tombstone.stem)
        Log(home, tombstone.parent.name, parent=parent)
        parent.path.unlink()
        store.verify()
    assert f"also delete {tombstone.with_suffix('')}," in caplog.text
