"""The watcher, with a watch for each folder as on Linux, and with one recursive watch as on macOS."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import namzu_store
from namzu_store.index.keeper import WATCHER_LOCK
from namzu_store.index.watch import feed
from namzu_store.index.watch import watcher as watcher_module
from namzu_store.log import layout, locks, scan
from tests import line_interrupts
from tests.logs import Log
from tests.support import eventually, output, plain_sqlite, python


@pytest.fixture(autouse=True)
def no_periodic_rescan(monkeypatch):
    monkeypatch.setattr(watcher_module, "_RESCAN_SECONDS", 3600)
    monkeypatch.setattr(watcher_module, "_POLL_SECONDS", 0.05)


@pytest.fixture(params=["by folder", "recursive"])
def mode(request, monkeypatch):
    monkeypatch.setattr(feed, "RECURSIVE", request.param == "recursive")


def shows(store, *logs):
    """Waits until the index has just these logs, whole, without making the store look."""
    expected = "\n".join(sorted(f"{log.id}|{log.seq}" for log in logs))
    query, index = "select id, records from sessions order by id", store.index_path
    eventually(lambda: os.path.exists(index) and plain_sqlite(index, query) == expected)


def is_locked(store):
    return locks.is_held(f"{layout.watch_folder(store.index_path)}/{WATCHER_LOCK}")


def test_new_projects_children_and_lines_show(home, reader, mode):
    first = Log(home)
    with reader.watch():
        parent = Log(home, "new")
        shows(reader, first, parent)
        child = Log(home, parent=parent)
        shows(reader, first, parent, child)
        shows(reader, first.turn("a"), parent.turn("b"), child.turn("c"))
        shutil.rmtree(home / "projects/new")
        shows(reader, first)


def test_files_named_like_logs_in_a_workspace_or_side_folder_are_not_indexed(home, reader, mode):
    log = Log(home)
    folders = [log.folder / "worktrees/w", log.path.with_suffix("") / "tool-results"]
    for folder in folders:
        folder.mkdir(parents=True)
    with reader.watch():
        for folder in folders:
            shutil.copy(Log("elsewhere").path, folder)
        shows(reader, log.turn("after"))


def test_the_recursive_mode_names_only_the_home_and_what_links_lead_to(home, tmp_path, monkeypatch):
    logs = [Log(home, f"p{number}") for number in range(20)]
    linked, asked, real = Log(tmp_path / "disk", "linked"), [], feed.RustNotify
    monkeypatch.setattr(feed, "RECURSIVE", True)
    monkeypatch.setattr(feed, "RustNotify", lambda *how: asked.append(how) or real(*how))
    with namzu_store.open(home) as store, store.watch():
        shows(store, *logs, late := Log(home, "late"))
        assert [(how[0], how[4]) for how in asked] == [([str(home)], True)]
        (home / "projects/linked").symlink_to(linked.folder)
        shows(store, *logs, late, linked)
        shows(store, *logs, late, linked.turn("through the link"))
    assert set(asked[-1][0]) == {str(home), str(linked.folder)}


@pytest.mark.slow
@pytest.mark.parametrize("index", [None, "outside/i.sqlite"])
@pytest.mark.parametrize("swapped", ["top", "top/home", "top/home/projects"])
def test_a_folder_swapped_with_mv_is_followed(tmp_path, mode, swapped, index):
    home, spare = tmp_path / "top/home", tmp_path / swapped.replace("top", "spare")
    old, new = Log(home), Log(tmp_path / "spare/home")
    with namzu_store.open(home, index) as store, store.watch() as watcher:
        shows(store, old)
        subprocess.run(["mv", swapped, "old"], check=True)
        assert not watcher.wait(0.5) and not os.path.exists(swapped)
        subprocess.run(["mv", spare, swapped], check=True)
        new.path = home / "projects/p" / new.path.name
        shows(store, new)
        shows(store, new.turn("in the new one"))
        assert is_locked(store) and not (index is None and is_locked(namzu_store.open("old")))


def test_a_projects_link_that_is_pointed_elsewhere_is_followed(home, reader, tmp_path, mode):
    old, new = Log(tmp_path / "one"), Log(tmp_path / "two")
    (home / "projects").symlink_to(tmp_path / "one/projects")
    with reader.watch():
        shows(reader, old.turn("a"))
        (tmp_path / "link").symlink_to(tmp_path / "two/projects")
        (tmp_path / "link").replace(home / "projects")
        shows(reader, new)
        shows(reader, new.turn("b"))


def failing(monkeypatch, owner, name, error):
    """Until the event is cleared. The list grows with each failure."""
    active, failures, real = threading.Event(), [], getattr(owner, name)

    def call(*arguments, **options):
        if active.is_set() and threading.current_thread() is not threading.main_thread():
            failures.append(error)
            raise error
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, call)
    active.set()
    return active, failures


PLACES = {"scan": (scan.Scan, "add"), "stat": (os, "stat"), "feed": (feed.Feed, "_names_of")}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("error", [OSError(errno.ENOMEM, "no memory"), MemoryError()], ids=repr)
def test_the_watcher_outlives_a_passing_error_and_catches_up(
    home, reader, monkeypatch, caplog, place, error
):
    first = Log(home)
    with reader.watch():
        active, failures = failing(monkeypatch, *PLACES[place], error)
        second = Log(home, "new")
        eventually(lambda: first.turn("meanwhile") and len(failures) > 2)
        active.clear()
        shows(reader, first, second)
        shows(reader, first, second.turn("its folder is watched"))
    assert "will try again" in caplog.text


def test_the_watcher_outlives_the_limit_on_open_files(home):
    first = Log(home)
    code = """
import logging, resource, signal
signal.alarm(60)
logging.basicConfig(stream=sys.stdout)
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
with store.watch():
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    print("short", flush=True), input()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    input()
"""
    program = python(code, home, stdin=subprocess.PIPE)
    try:
        program.stdout.readline()
        second = Log(home, "new")
        os.unlink(f"{layout.watch_folder(f'{home}/index.sqlite')}/{WATCHER_LOCK}")
        assert "Too many open files" in program.stdout.readline()
        print(file=program.stdin, flush=True)
        with namzu_store.open(home) as store:
            shows(store, first, second)
            shows(store, first, second.turn("afterwards"))
        program.communicate("\n", timeout=60)
        assert program.returncode == 0
    finally:
        program.kill()


def test_with_no_watches_left_it_scans_and_says_so_once(home, reader, monkeypatch, caplog):
    active, failures = failing(monkeypatch, feed, "RustNotify", OSError("limit reached"))
    with reader.watch():
        shows(reader, log := Log(home))
        eventually(lambda: len(failures) > 2)
        active.clear()
        eventually(reader._home.index._ask_watcher)
        shows(reader, log.turn("by events again"))
    assert [record.message.endswith("scanning it instead") for record in caplog.records] == [True]


@pytest.mark.parametrize("place", [*PLACES.values(), (feed, "RustNotify")], ids=lambda p: p[1])
def test_an_error_of_ours_stops_the_watcher_and_is_raised(home, reader, monkeypatch, place):
    watcher = reader.watch()
    failing(monkeypatch, *place, RuntimeError("ours"))
    Log(home)
    with pytest.raises(RuntimeError, match="ours"):
        watcher.wait(20)
    assert not is_locked(reader)


def test_ctrl_c_while_it_starts_leaves_no_lock(home, reader):
    Log(home)
    interruptions = 0
    for _ in line_interrupts.at_each_line(watcher_module, reader.watch):
        interruptions += 1
        assert not is_locked(reader)
    assert interruptions > 15 and is_locked(reader)


def test_after_ctrl_c_in_close_closing_again_frees_the_lock(reader):
    watchers = [reader.watch()]
    for _ in line_interrupts.at_each_line(watcher_module, lambda: watchers[-1].close()):
        watchers[-1].close()
        assert not is_locked(reader)
        watchers.append(reader.watch())
    assert not is_locked(reader)


def test_closing_in_a_forked_child_leaves_the_parent_watching(home, reader):
    code = """
import signal
watcher = store.watch()
if not (child := os.fork()):
    signal.alarm(20)
    watcher.close(), store.close()
    os._exit(0 if watcher.wait() else 1)
print(os.waitpid(child, 0)[1], flush=True), sys.stdin.read()
"""
    program = python(code, home, stdin=subprocess.PIPE)
    try:
        assert program.stdout.readline() == "0\n" and is_locked(reader)
        shows(reader, Log(home))
    finally:
        output(program)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_home_whose_name_is_not_utf8_is_scanned(tmp_path, caplog):
    home = tmp_path / os.fsdecode(b"\xff")
    with namzu_store.open(home, "i.sqlite") as store, store.watch():
        shows(store, Log(home))
    assert "scanning it instead" in caplog.text


def test_a_program_that_ends_without_closing_its_watcher_exits_cleanly(home):
    assert output(python("store.watch(); print('done')", home)) == "done"


@pytest.mark.skipif(sys.platform != "linux", reason="counts inotify watches")
def test_no_watch_is_spent_on_worktrees(home, reader):
    log = Log(home)
    for number in range(100):
        (log.folder / f"worktrees/w/{number}").mkdir(parents=True)
    with reader.watch():
        infos = [
            file.read_text() for file in list(Path("/proc/self/fdinfo").iterdir()) if file.exists()
        ]
        assert 0 < sum(info.count("inotify wd") for info in infos) < 10
