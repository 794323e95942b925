"""A search loses hits only to files that changed since the last sync."""

import errno
import os

import pytest

from namzu_store import StorageError
from tests.support import chat

SPILLED = "needle " + "x " * 3_000_000


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("code", [errno.EMFILE, errno.ENOMEM, errno.EIO])
@pytest.mark.parametrize(
    ("call", "ending"), [("open", ".jsonl"), ("open", ".txt"), ("pread", "")], ids=str
)
def test_a_passing_error_is_raised_and_never_costs_a_hit(
    reader, monkeypatch, call, ending, code, exact
):
    chat(reader, SPILLED if ending == ".txt" else "needle")
    hits, real = reader.search("needle", exact=exact), getattr(os, call)

    def failing(file, *arguments):
        if str(file).endswith(ending):
            raise OSError(code, os.strerror(code))
        return real(file, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing)
        with pytest.raises(StorageError, match=os.strerror(code)):
            reader.search("needle", exact=exact)
    assert len(hits) == 1
    assert reader.search("needle", exact=exact) == hits


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("lost", ["*.jsonl", "*.txt"])
def test_a_file_that_vanished_costs_only_its_own_hit(reader, home, lost, exact):
    gone, kept = chat(reader, SPILLED), chat(reader, "needle")
    assert len(reader.search("needle", exact=exact)) == 2
    next(path for path in home.rglob(lost) if gone in str(path)).unlink()
    assert [hit.session_id for hit in reader.search("needle", exact=exact)] == [kept]
