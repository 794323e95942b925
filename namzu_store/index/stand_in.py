"""A private copy of the index, for while the real one cannot be written."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import apsw

from namzu_store.index import database, tables


class StandIn:
    """Starts from the old rows, so that only the logs that changed need to be read."""

    generation = 0

    def __init__(self, real: database.Database, *, in_memory: bool) -> None:
        self._guard = threading.RLock()
        self._db = apsw.Connection(":memory:" if in_memory else "")  # "" spills to TMPDIR
        # Without room for SQLite's shared memory a file can still be read, by one process.
        for mode in ("NORMAL", "EXCLUSIVE"):
            with suppress(apsw.Error):  # then it starts from nothing
                self._copy(real.location.file, mode)
                break
        self._db.execute(database.SETTINGS).fetchall()

    def _copy(self, file: str, locking_mode: str) -> None:
        with closing(apsw.Connection(file, flags=apsw.SQLITE_OPEN_READWRITE)) as source:
            source.set_busy_timeout(tables.BUSY_TIMEOUT_MS)
            source.pragma("locking_mode", locking_mode)
            if tables.is_current(source):
                database.copy(source, self._db)

    @contextmanager
    def connection(self) -> Iterator[apsw.Connection]:
        with self._guard:
            if self._db.in_transaction:  # whatever the last user left
                self._db.execute("ROLLBACK")
            yield self._db
