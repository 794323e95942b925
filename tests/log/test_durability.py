"""When and how a write is synced."""

import os

import pytest

import namzu_store
from tests.support import contents, python


@pytest.mark.parametrize("code", ["ENOTSUP", "EIO"])
def test_fsync_stands_in_only_where_there_is_no_full_sync(tmp_path, monkeypatch, code):
    import errno
    import fcntl

    def refuse(*_):
        raise OSError(getattr(errno, code), code)

    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", synced.append)
    if code == "EIO":
        with pytest.raises(OSError, match=code):
            namzu_store.log.disk.sync(7)
    else:
        namzu_store.log.disk.sync(7)
    assert synced == ([] if code == "EIO" else [7])


def test_the_faster_mode_does_not_sync_and_survives_a_killed_process(home, store):
    code = (
        "store = namzu_store.open(sys.argv[1], durability='process')\n"
        "s = store.create_session(); print(s.id); os.fdatasync = os.fsync = None\n"
        "s.add_message('kept'); os.kill(os.getpid(), 9)"
    )
    assert contents(store.messages(python(code, home).communicate()[0].strip())) == ["kept"]
