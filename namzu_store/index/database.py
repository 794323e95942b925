"""The index file: which one is ours, connections to it, and throwing it away."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import apsw

from namzu_store.errors import ClosedError, StorageError
from namzu_store.log import disk, layout, locks

APPLICATION_ID = 0x4E5A5354  # "NZST"
VERSION = 100  # raise it when the schema or what is derived changes; 1 is the SDK's
PATIENCE = 600.0

_MAGIC = b"SQLite format 3\0"
_DATABASE_NAMES = (".sqlite", ".sqlite3", ".db")
_IDLE_CONNECTIONS = 4


class NotBuilt(Exception):
    """The file has no rows of this version: it is new, or was replaced under us."""


def schema() -> str:
    package = os.path.dirname(os.path.dirname(__file__))
    installed, checkout = f"{package}/schema.sql", f"{os.path.dirname(package)}/schema.sql"
    with open(installed if os.path.exists(installed) else checkout, encoding="utf-8") as file:
        return file.read()


def _owner(path: str) -> str:
    """One of none, us, other and garbage. What cannot be read is taken for another's."""
    # Through SQLite: closing a plain file would drop this process's locks on it.
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_MAIN_DB
    try:
        file = apsw.VFSFile("", path, [flags, 0])
        try:
            header = file.xRead(100, 0)
        finally:
            file.xClose()
    except apsw.Error:
        return "other" if os.path.exists(path) else "none"
    if not header.startswith(_MAGIC):
        return "garbage" if header else "none"
    return "us" if int.from_bytes(header[68:72]) == APPLICATION_ID else "other"


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _remove_wal(path: str) -> None:
    disk.remove(path + "-wal")
    disk.remove(path + "-shm")


def is_current(db: apsw.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").get == VERSION)


class Database:
    """Lends each thread a connection. `generation` goes up when the file is another one."""

    def __init__(self, home: str, given: str | None) -> None:
        self._home, self._given = home, given
        self._guard = threading.RLock()
        self._idle: list[apsw.Connection] = []
        self._lent = 0
        self._path: str | None = None
        self._inode: int | None = None
        self.generation = 0
        _databases.add(self)

    @property
    def path(self) -> str:
        with self._guard:
            self._notice_replacement()
            return self._path or self._choose()

    def _choose(self) -> str:
        if self._given:
            return self._given
        if os.path.exists(self._home) and not os.access(self._home, os.W_OK):
            return layout.cache_index(self._home)
        usual, beside = f"{self._home}/{layout.INDEX}", f"{self._home}/{layout.INDEX_BESIDE_SDK}"
        return beside if os.path.exists(beside) or _owner(usual) == "other" else usual

    def _notice_replacement(self) -> None:
        path = self._path
        if path and _inode(path) != self._inode:
            self._forget()
            # The SDK renames its file over ours, and SQLite would replay our WAL into it.
            if not self._given and _owner(path) == "other":
                _remove_wal(path)

    def _forget(self) -> None:
        self.close()
        self._path = None
        self.generation += 1

    def _connect(self) -> apsw.Connection:
        if _forked_in_use:
            raise ClosedError("the index was in use in another thread at fork(); fork earlier")
        path = self._path or self._choose()
        disk.make_folder(os.path.dirname(path))
        with locks.holding(os.path.dirname(path)):
            owner = _owner(path)
            if owner == "other" or (owner == "garbage" and not path.endswith(_DATABASE_NAMES)):
                raise StorageError(
                    f"{path} is not an index of namzu-store; name another file", path=path
                )
            if owner != "us":
                disk.remove(path)
                _remove_wal(path)
                os.close(disk.create(path))
            db = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE)
            inode = _inode(path)
            if self._path and inode != self._inode:
                self._forget()
            self._path, self._inode = path, inode
            db.set_busy_timeout(2000)
            if owner != "us":
                db.execute(f"PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID}")
            db.execute(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4194304;"
                "PRAGMA cache_size = -16000"
            ).fetchall()
        return db

    @contextmanager
    def connection(self) -> Iterator[apsw.Connection]:
        with self._guard:
            self._notice_replacement()
            db = self._idle.pop() if self._idle else self._connect()
            generation = self.generation
            self._lent += 1
        try:
            yield db
        finally:
            with suppress(apsw.Error):
                if db.in_transaction:
                    db.execute("ROLLBACK")
            with self._guard:
                self._lent -= 1
                reusable = generation == self.generation and not db.in_transaction
                if reusable and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(db)
                else:
                    db.close(True)

    def discard(self, generation: int) -> None:
        """Remove the file that was found corrupt, unless someone has made a new one."""
        with self._guard:
            path = self._path
            if path and generation == self.generation:
                with locks.holding(os.path.dirname(path)):
                    if _inode(path) == self._inode:
                        disk.remove(path)
                        _remove_wal(path)
                self._forget()

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def close(self) -> None:
        with self._guard:
            while self._idle:
                self._idle.pop().close(True)


@contextmanager
def writing(db: apsw.Connection, patience: float = PATIENCE) -> Iterator[None]:
    """A write transaction. Waiting in Python for the lock keeps Ctrl-C working."""
    deadline = time.monotonic() + patience

    def wait(attempts: int) -> bool:
        time.sleep(min(0.001 * (attempts + 1), 0.02))
        return time.monotonic() < deadline

    db.set_busy_handler(wait)
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.execute("COMMIT")
    finally:
        db.set_busy_timeout(2000)


def start_afresh(db: apsw.Connection) -> None:
    """Empty the index inside the open transaction, so that readers keep the old rows."""
    objects = db.execute(
        """SELECT type, name FROM sqlite_schema
           WHERE type IN ('view', 'table') AND name NOT LIKE 'sqlite%'
           ORDER BY sql NOT LIKE 'CREATE VIRTUAL%'"""
    ).fetchall()
    for kind, name in objects:
        quoted = str(name).replace('"', '""')
        db.execute(f'DROP {kind!s} IF EXISTS "{quoted}"')
    db.execute(schema())
    db.execute(f"PRAGMA user_version = {VERSION}")


# SQLite's view of its own locks does not survive fork(), so no connection may cross one.
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_paused: list[Database] = []
_forked_in_use = False


def _before_fork() -> None:
    for database in list(_databases):
        database._guard.acquire()
        _paused.append(database)
        deadline = time.monotonic() + 2
        while database._lent and time.monotonic() < deadline:
            database._guard.release()
            time.sleep(0.001)
            database._guard.acquire()
        database.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._guard.release()


def _after_fork_in_child() -> None:
    global _forked_in_use
    _forked_in_use |= any(database._lent for database in _paused)
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
