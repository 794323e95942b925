"""Connections to the index file, and putting another file in its place."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager

import apsw

from namzu_store.errors import ClosedError
from namzu_store.index import location, tables
from namzu_store.index.location import Location
from namzu_store.log import disk, locks

SETTINGS = "PRAGMA secure_delete = ON; PRAGMA cache_size = -16000"
_IDLE_CONNECTIONS = 4


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError as error:
        disk.raise_if_passing(error)
        return None


def copy(source: apsw.Connection, target: apsw.Connection) -> None:
    with target.backup("main", source, "main") as backup:
        backup.step()


class Database:
    """Lends each thread a connection. `generation` goes up when the file is another one."""

    def __init__(self, home: str, given: str | None) -> None:
        self._home, self._given = home, given
        self._guard = threading.RLock()
        self._idle: list[apsw.Connection] = []
        self._lent: set[weakref.ref[apsw.Connection]] = set()
        self._open: tuple[Location, int | None] | None = None  # with the file's inode
        self.generation = 0
        _databases.add(self)

    @property
    def location(self) -> Location:
        with self._guard:
            self._notice_replacement()
            return self._open[0] if self._open else location.choose(self._home, self._given)

    @property
    def path(self) -> str:
        """The name that people open."""
        return self.location.name

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def _notice_replacement(self) -> None:
        if self._open and _inode(self._open[0].name) != self._open[1]:
            self._forget()

    def _forget(self) -> None:
        self.generation += 1
        self.close()
        self._open = None

    def _connect(self) -> apsw.Connection:
        if _forked_in_use:
            raise ClosedError("the index was in use in another thread at fork(); fork earlier")
        where = self.location
        disk.make_folder(os.path.dirname(where.file))
        with locks.holding(os.path.dirname(where.file)):
            is_new = location.prepare(where)
            db = apsw.Connection(where.file, flags=apsw.SQLITE_OPEN_READWRITE)
            db.set_busy_timeout(tables.BUSY_TIMEOUT_MS)
            if is_new:
                db.pragma("synchronous", "OFF")
                db.pragma("application_id", location.APPLICATION_ID)
            opened = where, _inode(where.file)
            if self._open and self._open != opened:
                self._forget()
            self._open = opened
            db.execute(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                f"PRAGMA journal_size_limit = 4194304; {SETTINGS}"
            ).fetchall()
        return db

    @contextmanager
    def connection(self) -> Iterator[apsw.Connection]:
        """One that an exception passes is closed, which ends whatever it was in the middle of."""
        with self._guard:
            self._notice_replacement()
            db = self._idle.pop() if self._idle else self._connect()
            self._lent.add(weakref.ref(db, self._lent.discard))
            generation, loan = self.generation, weakref.ref(db)
        try:
            yield db
            if db.in_transaction:
                db.execute("ROLLBACK")
        except BaseException:
            db.close(True)
            self._lent.discard(loan)
            raise
        with self._guard:
            self._lent.discard(loan)
            if generation == self.generation and len(self._idle) < _IDLE_CONNECTIONS:
                self._idle.append(db)
            else:
                db.close(True)

    def discard(self, why: str, generation: int) -> None:
        """Remove the file, unless someone has made a new one since that generation."""
        with self._guard:
            where = self.location
            with locks.holding(os.path.dirname(where.file)):
                self._notice_replacement()
                if generation == self.generation:
                    location.warn_of_discarding(where.name, why)
                    location.remove(where)
                    self._forget()

    def replace_with_copy(self, db: apsw.Connection) -> None:
        """Leave the old pages to whoever still reads them, in a file that has no name."""
        file = db.filename
        with disk.staged(file, [], durable=False) as temporary:
            with closing(apsw.Connection(temporary)) as fresh:
                copy(db, fresh)
            with self._guard, locks.holding(os.path.dirname(file)):
                location.remove_with_wal(file)  # first: never rename over a live WAL database
                disk.move(temporary, file)
                self._forget()

    def close(self) -> None:
        with self._guard:
            while self._idle:
                self._idle.pop().close(True)

    def pause(self) -> bool:
        """Close every connection and lend none until `resume`. False if one stays in use."""
        deadline = time.monotonic() + 2
        self._guard.acquire()
        while self._lent and time.monotonic() < deadline:
            self._guard.release()
            time.sleep(0.001)
            self._guard.acquire()
        self.close()
        return not self._lent

    def resume(self) -> None:
        self._guard.release()


# SQLite's view of its own locks does not survive fork(), so no connection may cross one.
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.RLock()
_paused: list[tuple[Database, bool]] = []
_forked_in_use = False


def _before_fork() -> None:
    _forking.acquire()
    for database in list(_databases):
        _paused.append((database, database.pause()))


def _after_fork() -> None:
    while _paused:
        _paused.pop()[0].resume()
    _forking.release()


def _after_fork_in_child() -> None:
    global _forked_in_use
    _forked_in_use |= not all(is_idle for _, is_idle in _paused)
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
