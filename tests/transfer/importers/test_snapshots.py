"""Reading a SQLite database that another program is using."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import apsw
import pytest

from namzu_store.errors import InvalidInputError
from namzu_store.transfer.importers import snapshots

ROWS = 200
WRITER = """
import apsw, sys, time
db = apsw.Connection(sys.argv[1])  # with no busy timeout, any lock in its way is an error
db.pragma("synchronous", "off"), db.pragma("wal_autocheckpoint", 500)
for n in range(150):
    db.execute("UPDATE t SET n = n + 1")
    if n % 40 == 0:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    time.sleep(0.002)
"""


@pytest.fixture
def writer():
    os.mkdir("live")
    db = apsw.Connection("live/a.db")
    db.pragma("journal_mode", "wal")
    db.execute("CREATE TABLE t (n, padding)")
    with db:
        db.executemany("INSERT INTO t VALUES (0, zeroblob(2000))", [()] * ROWS)
    yield db
    db.close()


def numbers(db):
    return [n for (n,) in db.execute("SELECT n FROM t")]


def state(folder):
    paths = [Path(folder), *Path(folder).iterdir()]
    return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths}


@pytest.mark.parametrize("kind", ["live", "closed", "copied without -shm", "read-only"])
def test_all_commits_are_seen_and_nothing_changes(writer, kind):
    folder = "live"
    if kind == "closed":
        writer.close()
    elif kind != "live":
        folder = os.fsdecode(b"a ?#%41 \xff")
        shutil.copytree("live", folder, ignore=shutil.ignore_patterns("*-shm"))
        os.chmod(folder, 0o500 if kind == "read-only" else 0o700)
    before = state(folder)
    assert snapshots.read(f"{folder}/a.db", numbers) == [0] * ROWS
    assert state(folder) == before


def test_an_open_transaction_is_not_seen(writer):
    writer.pragma("cache_size", 5)  # so that its pages go to the WAL
    with writer:
        writer.execute("UPDATE t SET n = 1")
        assert snapshots.read("live/a.db", numbers) == [0] * ROWS
    assert snapshots.read("live/a.db", numbers) == [1] * ROWS


@pytest.mark.parametrize("starts_in_wal", [True, False])
@pytest.mark.parametrize("mode", [apsw.SQLITE_CHECKPOINT_PASSIVE, apsw.SQLITE_CHECKPOINT_TRUNCATE])
def test_a_read_that_a_checkpoint_overtakes_is_done_again(writer, mode, starts_in_wal):
    if not starts_in_wal:
        writer.wal_checkpoint(mode=mode)
    interruptions = [1]

    def interrupted(db):
        rows = db.execute("SELECT n FROM t")
        first = next(rows)
        for n in interruptions:
            for _ in range(2):
                writer.execute("UPDATE t SET n = ?", (n,))
                writer.wal_checkpoint(mode=mode)
        interruptions.clear()
        return {first, *rows}

    assert snapshots.read("live/a.db", interrupted) == {(1,)}


def test_a_writer_in_another_process_is_never_in_the_way(writer):
    writer.close()
    seen = []
    with subprocess.Popen([sys.executable, "-c", WRITER, "live/a.db"]) as process:
        while process.poll() is None:
            found = snapshots.read("live/a.db", numbers)
            assert found == found[:1] * ROWS
            seen.append(found[0])
    assert process.returncode == 0 and seen == sorted(seen) and len(set(seen)) > 1
    assert snapshots.read("live/a.db", numbers) == [150] * ROWS


def test_what_is_no_database_is_said_to_be_none():
    Path("a.db").write_text("words " * 100)
    with pytest.raises(InvalidInputError, match="not a database"):
        snapshots.read("a.db", numbers)
