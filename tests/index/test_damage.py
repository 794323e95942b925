"""An index that is harmed, deleted or wrong."""

import apsw
import pytest

import namzu_store
from namzu_store import ExternalRef
from tests.logs import Log
from tests.support import chat, contents, plain_sqlite, run


@pytest.mark.parametrize("harm", ["deleted", "garbage", "pages", "version", "emptied", "table"])
def test_a_harmed_index_is_mended_by_the_next_command(home, harm, discards):
    Log(home).turn("hello")
    run(home, "rebuild")
    index = home / "index.sqlite"
    data = index.read_bytes()
    if harm == "deleted":
        index.unlink()
    elif harm in ("version", "table"):
        plain_sqlite(
            index, "pragma user_version = 7" if harm == "version" else "drop table _passages"
        )
    else:
        index.write_bytes(
            {"garbage": b"junk" * 999, "emptied": b"", "pages": data[:9000].ljust(len(data), b"x")}[
                harm
            ]
        )
    assert "hello" in run(home, "search", "hello").stdout
    assert not (home / "index.store.sqlite").exists()
    assert len(discards()) == (harm not in ("deleted", "emptied"))


def test_an_index_deleted_under_a_program_is_noticed(home, reader):
    Log(home)
    reader.sync()
    (home / "index.sqlite").unlink()
    Log(home)
    assert len(reader.sessions()) == 2 and (home / "index.sqlite").exists()


def test_verify_finds_an_index_that_disagrees_with_a_log(home, reader):
    log = Log(home).turn("hi")
    reader.sync()
    db = apsw.Connection(reader.index_path)
    db.execute("update _turns set tokens = 99")
    db.close()
    assert [(p.kind, p.log_path[-42:-6]) for p in reader.verify()] == [("index_mismatch", log.id)]
    reader.rebuild()
    assert reader.verify() == []


@pytest.mark.parametrize("state", ["locked", "garbage", "folder"])
def test_an_index_that_is_locked_or_broken_fails_no_write(home, state, discards):
    with namzu_store.open(home) as store:
        with store.create_session() as parent, parent.turn("go") as turn, turn.spawn("c") as child:
            child.add_ref(ExternalRef("p", "taken"))
        store.sync()
    db = apsw.Connection(str(home / "index.sqlite"))
    if state == "locked":
        db.execute("begin immediate")
    else:
        db.close()
        (home / "index.sqlite").unlink()
        (home / "index.sqlite").mkdir() if state == "folder" else (
            home / "index.sqlite"
        ).write_text("junk" * 99)
    with namzu_store.open(home) as store:
        chat(store)
        with store.get_or_create(ExternalRef("p", "taken")) as again:
            again.add_message("written")
            again.spawn("grandchild").close()
        assert contents(store.messages(child.id)) == ["written"]
    db.close()
    assert len(discards()) == (state == "garbage")
