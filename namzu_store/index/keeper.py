"""An index that is as fresh as promised, and mends itself."""

import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import apsw

from namzu_store.errors import NamzuError, StorageError
from namzu_store.index import changes, database
from namzu_store.index.database import Database, NotBuilt
from namzu_store.log import disk, layout, locks

if TYPE_CHECKING:
    from namzu_store.index.sync import Progress, Work

T = TypeVar("T")

WATCHER_LOCK = "lock"
ASK = "ask-"
_ANSWER_WITHIN = 1.0
_REMEMBERED_WRITES = 10_000
_BROKEN = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.ConstraintError)


class Writes:
    """The files of a home that this process changed, so that its queries see them."""

    def __init__(self) -> None:
        self.guard = threading.Lock()
        self.tick = self._forgotten = 0
        self._last: dict[str, int] = {}

    def note(self, path: str) -> None:
        with self.guard:
            self.tick += 1
            self._last.pop(path, None)
            self._last[path] = self.tick
            if len(self._last) > _REMEMBERED_WRITES:
                self._forgotten = self._last.pop(next(iter(self._last)))

    def since(self, tick: int) -> changes.Scope:
        with self.guard:
            if tick < self._forgotten:
                return None
            paths = []
            for path in reversed(self._last):
                if self._last[path] <= tick:
                    break
                paths.append(path)
            return paths


_writes: dict[str, Writes] = {}


def _unlock_after_fork() -> None:
    for writes in _writes.values():
        writes.guard = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)


class Index:
    def __init__(self, home: str, path: str | None) -> None:
        self.home = home
        self.database = Database(home, path)
        self.writes = _writes.setdefault(home, Writes())
        self._guard = threading.Lock()
        self._pid = os.getpid()
        self._synced_generation: int | None = None
        self._synced_tick = 0

    def _mending(self, action: Callable[[], T]) -> T:
        """Run again if the file turns out to be replaced or corrupt."""
        for last_try in (False, False, False, True):
            generation = self.database.generation
            try:
                return action()
            except (apsw.Error, OSError, NotBuilt) as error:
                path = self.database.path
                replaced = generation != self.database.generation
                if last_try or not (replaced or isinstance(error, (*_BROKEN, NotBuilt))):
                    raise StorageError(
                        f"cannot use the index {path}: {error}", path=path
                    ) from error
                if isinstance(error, _BROKEN):
                    self.database.discard(generation)
                self._synced_generation = None
        raise AssertionError("the last try returns or raises")

    def query(self, read: Callable[[apsw.Connection], T], patience: float = database.PATIENCE) -> T:
        """Read one snapshot that has this program's writes in it."""

        def attempt() -> T:
            self._freshen(patience)
            with self.database.connection() as db:
                db.execute("BEGIN")
                if self.database.generation != self._synced_generation:
                    raise NotBuilt("it is replaced again and again")
                return read(db)

        return self._mending(attempt)

    def peek(self, read: Callable[[apsw.Connection], T]) -> T | None:
        """A hint for a writer: what the index has now, or None if it cannot say at once."""
        with suppress(apsw.Error, OSError, NamzuError):
            if self.database.exists():
                with self.database.connection() as db:
                    db.set_busy_timeout(20)
                    try:
                        return read(db) if database.is_current(db) else None
                    finally:
                        db.set_busy_timeout(2000)
        return None

    def _freshen(self, patience: float) -> None:
        if self._pid != os.getpid():
            self._pid, self._guard = os.getpid(), threading.Lock()
        if not self._guard.acquire(timeout=patience):
            raise apsw.BusyError("another thread is still waiting for it")
        try:
            tick = self.writes.tick
            if self._synced_generation != self.database.generation:
                self._catch_up(patience)
                self._synced_generation = self.database.generation
            elif tick != self._synced_tick:
                self._sync(self.writes.since(self._synced_tick), patience)
            self._synced_tick = tick
        finally:
            self._guard.release()

    def catch_up(self) -> None:
        """Take in what other programs wrote, by asking a watcher if there is one."""
        self._mending(lambda: self._catch_up(database.PATIENCE))

    def _catch_up(self, patience: float) -> None:
        if not (self._ask_watcher() and self.peek(lambda db: True)):
            self._sync(None, patience)

    def _ask_watcher(self) -> bool:
        """The watcher removes a marker once it has indexed all that happened before it."""
        folder = layout.watch_folder(self.database.path)
        if not locks.is_held(f"{folder}/{WATCHER_LOCK}"):
            return False
        marker = f"{folder}/{ASK}{os.urandom(8).hex()}"
        deadline = time.monotonic() + _ANSWER_WITHIN
        try:
            os.close(disk.create(marker))
            while time.monotonic() < deadline:
                time.sleep(0.0005)
                if not os.path.exists(marker):
                    return os.path.exists(folder)
            disk.remove(marker)
        except OSError:
            pass
        return False

    def sync(
        self,
        scope: changes.Scope = None,
        *,
        afresh: bool = False,
        progress: "Progress | None" = None,
    ) -> "Work | None":
        """None: there was nothing to do."""

        def attempt() -> "Work | None":
            tick = self.writes.tick
            work = self._sync(scope, database.PATIENCE, afresh, progress)
            if scope is None and self._synced_generation != self.database.generation:
                self._synced_tick, self._synced_generation = tick, self.database.generation
            return work

        return self._mending(attempt)

    def _sync(
        self,
        scope: changes.Scope,
        patience: float,
        afresh: bool = False,
        progress: "Progress | None" = None,
    ) -> "Work | None":
        with self.database.connection() as db:
            if not afresh:
                db.execute("BEGIN")
                unchanged = database.is_current(db) and not changes.any_in(
                    db, self.home, scope, changes.look(self.home, scope)
                )
                db.execute("COMMIT")
                if unchanged:
                    return None
            from namzu_store.index import sync  # not loaded when there is nothing to read

            with database.writing(db, patience):
                return sync.run(db, self.home, scope, afresh=afresh, progress=progress)

    def erase(self, paths: Collection[str], remove_files: Callable[[], None]) -> None:
        """Remove logs and every trace of them here. A failing index does not stop the removal."""
        from namzu_store.index import erase

        started = False

        def remove() -> None:
            nonlocal started
            started = True
            remove_files()

        generation = self.database.generation
        try:
            if self.database.exists():
                with self.database.connection() as db:
                    with database.writing(db, patience=5):
                        erase.erase(db, self.home, paths, remove)
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except (apsw.Error, OSError, StorageError) as error:
            if started and not isinstance(error, apsw.Error):
                raise
            self.database.discard(generation)  # the surest way to leave no trace
        finally:
            for path in paths:
                self.writes.note(path)
        if not started:
            remove_files()
