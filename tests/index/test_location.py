"""Where the index is, beside the SDK's file of the same name."""

import os
import shutil
import time

import pytest

import namzu_store
from tests.logs import Log
from tests.support import chat, make_sdk_index, output, plain_sqlite, python, run


def test_the_sdks_index_is_left_untouched_also_when_it_replaces_ours(home, reader):
    log = Log(home).turn("hi")
    assert reader.sync().sessions == 1 and reader.index_path.endswith("/index.sqlite")
    make_sdk_index(home / "theirs")
    theirs = (home / "theirs").read_bytes()
    (home / "theirs").rename(home / "index.sqlite")
    stamp = (home / "index.sqlite").stat().st_mtime_ns
    time.sleep(0.01)
    assert [s.id for s in reader.sessions()] == [log.id]
    run(home, "rebuild")
    assert reader.index_path.endswith("/index.store.sqlite")
    assert not (home / "index.sqlite-wal").exists()
    assert ((home / "index.sqlite").read_bytes(), (home / "index.sqlite").stat().st_mtime_ns) == (
        theirs,
        stamp,
    )


def test_an_index_option_that_names_another_file_destroys_nothing(home, tmp_path):
    make_sdk_index(tmp_path / "mine.sqlite")
    (tmp_path / "notes.txt").write_text("precious")
    for name in ("mine.sqlite", "notes.txt"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(namzu_store.StorageError, match=name):
            namzu_store.open(home, tmp_path / name).rebuild()
        assert (tmp_path / name).read_bytes() == before


def test_an_index_of_the_first_release_gives_way_to_a_link(home, discards):
    with namzu_store.open(home) as store:
        id = chat(store)
        store.sync()
    (home / "index.sqlite.data").rename(home / "index.sqlite")
    assert id[-8:] in run(home, "ls").stdout and (home / "index.sqlite").is_symlink()
    assert ["another release" in why for why in discards()] == [True]


def test_a_copy_that_followed_the_link_keeps_its_rows(home, tmp_path):
    with namzu_store.open(home) as store:
        chat(store)
        store.sync()
    copy = shutil.copytree(home, tmp_path / "copy")
    assert len(run(copy, "ls").stdout.splitlines()) == 2 and (copy / "index.sqlite").is_symlink()


SDK_OPENS = """
import sqlite3
path = store.home + "/index.sqlite"
old = sqlite3.connect(path, isolation_level=None)
assert old.execute("pragma user_version").fetchone() != (1,)
with sqlite3.connect(path + ".tmp") as new:
    new.executescript("pragma user_version = 1; create table sessions (theirs)")
new.close()
old.execute("begin exclusive"); os.rename(path + ".tmp", path); old.close()
db = sqlite3.connect(path); db.execute("pragma journal_mode = delete")
print(*db.execute("pragma user_version").fetchone(), *db.execute("pragma integrity_check").fetchone())
"""


def test_the_sdk_can_put_its_index_in_place_while_ours_is_open(home, store):
    chat(store)
    assert len(store.sessions()) == 1 and os.path.getsize(home / "index.sqlite.data-wal")
    assert output(python(SDK_OPENS, home)) == "1 ok"
    chat(store)
    assert len(store.sessions()) == 2
    assert plain_sqlite(home / "index.store.sqlite", "select count(*) from sessions") == "2"
