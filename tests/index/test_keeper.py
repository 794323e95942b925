"""The index when something is in its way: a fault of ours, a lock, a full disk."""

import fcntl
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import apsw
import pytest

from namzu_store import ExternalRef
from namzu_store.index import tables
from namzu_store.log import layout
from tests.support import CLI, chat, output, python


def test_a_fault_of_ours_is_raised_and_the_index_is_kept(reader):
    chat(reader)
    reader.sync()
    db = apsw.Connection(reader.index_path)
    db.execute(
        "create trigger fault before insert on _files begin select raise(abort, 'ours'); end"
    )
    chat(reader)
    with pytest.raises(apsw.ConstraintError, match="ours"):
        reader.sessions()
    db.execute("drop trigger fault")
    db.close()
    assert len(reader.sessions()) == 2


@pytest.fixture
def stopped_rebuild(home):
    def start():
        stop = f"lambda *_: (print(), os.kill(os.getpid(), {int(signal.SIGSTOP)}))"
        started.append(python(f"store.rebuild(progress={stop})", home))
        started[0].stdout.readline()
        return started[0]

    started = []
    yield start
    started[0].kill()
    started[0].communicate()


@pytest.mark.parametrize("has_rows", [True, False])
def test_a_stopped_rebuild_holds_up_no_answer(
    store, stopped_rebuild, has_rows, caplog, monkeypatch
):
    monkeypatch.setattr(tables, "SHORT_WAIT", 0.2)
    old = chat(store, "old")
    if has_rows:
        store.sync()
    builder = stopped_rebuild()
    new = chat(store, "new")
    assert [s.id for s in store.sessions()] == [new, old] and store.get(new).title == "new"
    assert store.sql("select count(*) as n from sessions") == [{"n": 2}] and store.search("new")
    assert ["private copy" in record.message for record in caplog.records] == [True]
    builder.kill(), builder.wait()
    assert store.sync().sessions == 2


def test_a_reference_is_found_in_a_log_that_a_busy_index_is_behind(store, stopped_rebuild):
    id, ref = chat(store), ExternalRef("web", "late")
    store.sync()
    stopped_rebuild()
    with store.resume(id) as session:
        session.add_ref(ref)
    with store.get_or_create(ref) as found:
        assert found.id == id


FULL_DISK = """
import subprocess, sys, namzu_store
home, cold, is_indexed, filling, *cli = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m,nr_inodes=200", "t", home], check=True)
ids = []
with namzu_store.open(home) as store:
    for word in ("first", "second"):
        with store.create_session("/p") as session, session.batch():
            for _ in range(200):
                session.add_message(word)
        ids.append(session.id)
    if is_indexed:
        store.sync()
def run(*arguments):
    subprocess.run(filling, cwd=home, shell=True, capture_output=True)
    done = subprocess.run([*cli, "--home", home, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr
def works(expected, *arguments):
    code, said = run(*arguments)
    assert code == 0 and expected in said, (arguments, said)
works("second", "ls"), works("first", "show", ids[0][-8:]), works("second", "search", "second")
for arguments in (["rename", ids[0], "x" * 900], ["rebuild"]):
    code, said = run(*arguments)
    assert code == 1 and "the disk is full" in said, (arguments, said)
works(cold, "archive", ids[0], "--to", cold), works("Deleted 1", "rm", ids[1], "--yes")
code, said = run("restore", ids[0])
assert code == 1 and "the disk is full" in said, said
subprocess.run("rm fill*", cwd=home, shell=True)
with namzu_store.open(home) as store:
    assert store.verify() == [] and store.get(ids[1]) is None
    store.archive.restore(ids[0])
    assert len(store.messages(ids[0])) == 200
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_indexed", ["yes", ""])
@pytest.mark.parametrize("filling", ["cat /dev/zero >> fill", "while mktemp fillXXXX; do :; done"])
def test_on_a_full_disk_commands_read_and_make_room(home, tmp_path, is_indexed, filling, discards):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("cannot mount a small file system")
    arguments = home, tmp_path / "cold", is_indexed, filling, *CLI
    subprocess.run(["unshare", "-rm", sys.executable, "-c", FULL_DISK, *arguments], check=True)
    assert all("erased text" in why for why in discards())


def test_the_watcher_of_another_release_is_not_asked(store):
    markers = Path(layout.watch_folder(store.index_path))
    markers.mkdir()
    with open(markers / "lock", "w") as first_releases:
        fcntl.flock(first_releases, fcntl.LOCK_EX)
        before = markers.stat().st_mtime_ns
        store.refresh()
    assert markers.stat().st_mtime_ns == before


FIRST_CALL_WITH_NO_DESCRIPTORS = """
import os, resource
store = namzu_store.open(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
for call in (
    lambda: store.create_session("/p"),
    lambda: store.search("a"),
    lambda: store.stats(),
    lambda: store.memory.create("a", "b", project="/p"),
    lambda: store.for_tenant("t").sessions(),
):
    try:
        call()
    except namzu_store.StorageError:
        print("refused", end=" ")
"""


def test_a_module_that_cannot_be_loaded_is_a_storage_error(home):
    assert output(python(FIRST_CALL_WITH_NO_DESCRIPTORS, home)).split() == ["refused"] * 5
