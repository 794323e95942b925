"""An index that is as fresh as promised, and mends itself."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import apsw

from namzu_store.errors import ClosedError, StorageError, warn
from namzu_store.index import build, failures, prices, tables, writes
from namzu_store.index.build import changes
from namzu_store.index.database import Database
from namzu_store.index.failures import IndexUnavailableError
from namzu_store.index.replica import ReplacedError, Replica
from namzu_store.index.stand_in import StandIn
from namzu_store.log import disk, layout, locks
from namzu_store.log.census import Census
from namzu_store.model import Progress

if TYPE_CHECKING:
    from namzu_store.index.build.sync import Work

T = TypeVar("T")

WATCHER_LOCK = f"lock-{tables.VERSION}"  # a watcher of another release keeps other rows
ASK = "ask-"
_ANSWER_WITHIN = 1.0
_TRIES = 4
_RETRY_REAL_EVERY = 2.0
_READERS_WAIT_MS = 1000


class Index:
    def __init__(self, home: str, path: str | None) -> None:
        self.home = home
        self.database = Database(home, path)
        self.writes = writes.of(home)
        self._named = path or f"{home}/{layout.INDEX}"
        self._real = Replica(home, self.database, self._ask_watcher)
        self._stand_in: tuple[Replica, int] | None = None  # with the process that made it
        self._retry_at = 0.0

    @property
    def census(self) -> Census | None:
        """Of the last walk that a sync took."""
        return self._real.census

    @property
    def path(self) -> str:
        return self._mending(lambda: self.database.path)

    def close(self) -> None:
        self._stand_in = None
        self.database.close()

    def _mending(self, action: Callable[[], T]) -> T:
        """Run again if the file turns out to be replaced or corrupt."""
        for _ in range(_TRIES):
            generation = self.database.generation
            try:
                try:
                    return action()
                except (apsw.Error, ReplacedError) as error:
                    if self._is_corrupt(error):
                        self.database.discard(f"it is corrupt ({error})", generation)
                    elif not self._was_replaced(generation) and isinstance(error, apsw.Error):
                        raise
                    self._real.distrust()
            except failures.OURS:
                raise
            except (apsw.Error, OSError) as error:
                raise failures.reported(error, self._named) from error
        message = f"cannot use the index {self._named}: it is damaged or replaced again and again"
        raise StorageError(message, path=self._named)

    def _was_replaced(self, generation: int) -> bool:
        self.database.exists()  # looking is what notices it
        return generation != self.database.generation

    def _is_corrupt(self, error: Exception) -> bool:
        """A statement that fails is a fault of ours, unless someone took a table away."""
        if isinstance(error, apsw.SQLError):
            with self.database.connection() as db:
                return not (tables.is_current(db) and tables.is_whole(db))
        return failures.trouble_of(error, self._named) == "corrupt"

    def _anywhere(self, action: Callable[[Replica, float], T]) -> T:
        """On the real index, or on a stand-in while that is locked or its disk is full."""
        stand_in, maker = self._stand_in or (None, 0)
        if stand_in is None or maker != os.getpid():
            try:
                return self._mending(lambda: action(self._real, tables.SHORT_WAIT))
            except IndexUnavailableError as error:
                if error.trouble == "denied":
                    raise
                warn(f"{error}; answering from a private copy and the logs")
                stand_in = Replica(
                    self.home, StandIn(self.database, in_memory=error.trouble == "full")
                )
            self._stand_in = stand_in, os.getpid()
            self._retry_at = time.monotonic() + _RETRY_REAL_EVERY
        elif time.monotonic() >= self._retry_at:
            began = time.monotonic()
            with suppress(IndexUnavailableError):
                self._sync(None, 0)
                return self._anywhere(action)
            self._retry_at = began + _RETRY_REAL_EVERY + 10 * (time.monotonic() - began)
        try:
            return action(stand_in, 0)
        except (apsw.Error, OSError) as error:
            self._stand_in = None
            if isinstance(error, failures.OURS):
                raise
            raise failures.reported(error, self._named) from error

    def query(self, read: Callable[[apsw.Connection], T]) -> T:
        """Read one snapshot that has every write of this library in it."""
        return self._anywhere(lambda replica, patience: replica.query(read, patience))

    def check(self, paths: Collection[str]) -> bool:
        """Take in these files for the next query, and return whether any had changed."""
        return self._anywhere(lambda replica, patience: replica.sync(paths, patience)) is not None

    def catch_up(self) -> None:
        """Take in what other programs wrote, by asking a watcher if there is one."""
        self._anywhere(Replica.catch_up)

    def peek(self, read: Callable[[apsw.Connection], T]) -> T | None:
        """A hint for a writer: what the index has now, or None if it cannot say at once."""

        def attempt() -> T | None:
            if not self.database.exists():
                return None
            with self.database.connection() as db:
                db.set_busy_timeout(20)
                answer = read(db) if tables.is_current(db) else None
                db.set_busy_timeout(tables.BUSY_TIMEOUT_MS)
            return answer

        with suppress(IndexUnavailableError, ClosedError):
            return self._mending(attempt)
        return None

    def query_now(self, read: Callable[[apsw.Connection], T]) -> tuple[T | None, changes.Scope]:
        """For a writer, which must not wait: an answer, and the files that it may be behind."""
        with suppress(IndexUnavailableError, ClosedError):
            return self._mending(lambda: self._real.query(read, 0.1)), ()
        old = self.peek(lambda db: (self._real.differing(db, self._real.behind()), read(db)))
        return (old[1], old[0]) if old else (None, None)

    def _ask_watcher(self) -> bool:
        """The watcher removes a marker once it has indexed all that happened before it."""
        folder = layout.watch_folder(self.database.path)
        if not locks.is_held(f"{folder}/{WATCHER_LOCK}"):
            return False
        marker = f"{folder}/{ASK}{os.urandom(8).hex()}"
        deadline = time.monotonic() + _ANSWER_WITHIN
        with suppress(OSError):  # then we scan
            os.close(disk.create(marker))
            self.peek(prices.indexed)  # these are slow the first time, so do them meanwhile
            prices.current(self.home)
            while time.monotonic() < deadline:
                time.sleep(0.0005)
                if not os.path.exists(marker):
                    return os.path.exists(folder) and bool(self.peek(lambda db: True))
            disk.remove(marker)
        return False

    def sync(
        self,
        scope: changes.Scope = None,
        *,
        afresh: bool = False,
        progress: Progress | None = None,
    ) -> "Work | None":
        """Write the real index, however long that must wait. None: there was nothing to do."""
        return self._sync(scope, tables.LONG_WAIT, afresh, progress)

    def sync_if_free(self, paths: Collection[str]) -> bool:
        """For work that can also be done later. False if the real index cannot be written now."""
        with suppress(IndexUnavailableError):
            self._sync(paths, 0)
            return True
        return False

    def _sync(
        self,
        scope: changes.Scope,
        patience: float,
        afresh: bool = False,
        progress: Progress | None = None,
    ) -> "Work | None":
        def attempt() -> "Work | None":
            self.database.exists()
            generation = self.database.generation
            work = self._real.sync(scope, patience, afresh, progress)
            if self._was_replaced(generation):
                raise ReplacedError
            return work

        work = self._mending(attempt)
        if scope is None:
            self._stand_in = None
        return work

    def erase(self, paths: Collection[str], remove_files: Callable[[], None]) -> None:
        """Remove logs and every trace of them here. Call under the home's exclusive lock.

        An index that cannot be written is discarded: that is the only way to leave no trace.
        """
        failure: list[BaseException] = []
        removed = False

        def remove() -> None:
            nonlocal removed
            try:
                remove_files()
            except OSError as error:  # not the index's, so not to be reported as that
                failure.append(error)
            removed = True

        def attempt() -> None:
            if any(map(os.path.exists, self.database.location)):
                with self.database.connection() as db:
                    with tables.writing(db, tables.SHORT_WAIT):
                        build.erase.erase(db, self.home, paths, remove)
                    db.set_busy_timeout(_READERS_WAIT_MS)
                    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                        self.database.replace_with_copy(db)
                    db.set_busy_timeout(tables.BUSY_TIMEOUT_MS)

        self._stand_in = None
        try:
            self._mending(attempt)
        except StorageError as error:
            if not (removed or isinstance(error, IndexUnavailableError)):
                raise
            if getattr(error, "trouble", None) != "denied":
                self.database.discard(f"it holds erased text ({error})", self.database.generation)
        finally:
            for path in paths:
                self.writes.note(path)
        if not removed:
            remove_files()
        if failure:
            raise failure[0]
