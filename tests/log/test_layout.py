"""The names of a home's folders and files."""

import os

import pytest

from namzu_store import InvalidInputError
from namzu_store.log import layout
from tests.logs import Log, new_id
from tests.support import chat, kinds


def test_what_is_not_a_log_is_ignored_and_a_linked_project_is_followed(home, reader, tmp_path):
    log = Log(home).turn("real")
    for name in (".DS_Store", f"{log.id}.jsonl~", f".{log.id}.jsonl.swp", "notes.jsonl"):
        (log.folder / name).write_text("junk")
    (home / "projects/.DS_Store").write_text("junk")
    os.mkfifo(log.folder / f"{new_id()}.jsonl")
    (loop := log.folder / f"{new_id()}.jsonl").symlink_to(loop)
    (home / "projects/loop").symlink_to(home / "projects/loop")
    log.path.with_suffix("").mkdir()
    (log.path.with_suffix("") / "subagents").symlink_to(log.folder)
    (checkout := log.folder / "worktrees/x/subagents").mkdir(parents=True)
    (checkout / f"{new_id()}.jsonl").write_text("junk\n")
    linked = Log(tmp_path / "elsewhere", "q")
    (home / "projects/q").symlink_to(linked.folder)
    assert kinds(reader) == []
    assert {session.id for session in reader.sessions()} == {log.id, linked.id}


def test_side_file_paths_check_their_names(store):
    files, id = store.files(chat(store)), new_id()
    assert (files.task("t1"), files.budget(id)) == (
        files.folder / "tasks/t1.json",
        files.folder / f"budgets/{id}.json",
    )
    for name in (
        "task",
        "goal",
        "feedback",
        "budget",
        "checkpoint",
        "child_log",
        "child_meta",
        "resident",
    ):
        with pytest.raises(InvalidInputError):
            getattr(files, name)("../x")


def test_slugs(store):
    assert layout.slugs("/a b/é😀")[0] == "-a-b----"
    assert (
        layout.slugs("/" + "x" * 300)[0]
        == "-" + "x" * 190 + "-" + layout.slugs("/" + "x" * 300)[1][-8:]
    )
    first, second = (store.get(chat(store, cwd=cwd)).project for cwd in ("/a/b", "/a-b"))
    assert (first, second[:5], len(second)) == ("-a-b", "-a-b-", 13)
