"""One database of rows, and how far this process knows it to be fresh."""

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import apsw

from namzu_store.errors import warn
from namzu_store.index import build, prices, tables, writes
from namzu_store.index.build import changes
from namzu_store.index.database import Database
from namzu_store.index.stand_in import StandIn
from namzu_store.log.census import Census
from namzu_store.model import Progress

if TYPE_CHECKING:
    from namzu_store.index.build.sync import Work

T = TypeVar("T")


class ReplacedError(Exception):
    """The file became another one under us."""


class Replica:
    """`ask_watcher` says whether someone else has just brought the rows up to date."""

    def __init__(
        self, home: str, database: Database | StandIn, ask_watcher: Callable[[], bool] = bool
    ) -> None:
        self._home, self._database, self._ask_watcher = home, database, ask_watcher
        self._writes = writes.of(home)
        self._guard, self._pid = threading.RLock(), os.getpid()
        self._synced: tuple[int, int] | None = None  # the generation, and the tick of the writes
        self._priced: tuple[int, prices.Prices] | None = None  # with the generation
        self.census: Census | None = None

    def distrust(self) -> None:
        self._synced = None

    def behind(self) -> changes.Scope:
        """Where the rows may lack something that this process must see."""
        generation, tick = self._synced or (None, 0)
        return self._writes.since(tick) if generation == self._database.generation else None

    def query(self, read: Callable[[apsw.Connection], T], patience: float) -> T:
        generation = self._freshen(patience)
        with self._database.connection() as db:
            db.execute("BEGIN")
            if self._database.generation != generation:
                raise ReplacedError
            return read(db)

    def _freshen(self, patience: float) -> int:
        if self._pid != os.getpid():
            self._pid, self._guard = os.getpid(), threading.RLock()
        needed = self._writes.latest()  # before the wait: another thread's sync may cover it
        with self._guard:
            now, synced = (self._database.generation, self._writes.tick), self._synced
            if not synced or synced[0] != now[0] or synced[1] < needed:
                if (scope := self.behind()) is None:
                    self.catch_up(patience)
                else:
                    self._take_in(scope, patience, is_ours=True)
                self._synced = now
            self._follow_prices(patience)
        return now[0]

    def _follow_prices(self, patience: float) -> None:
        """Once for each change, or programs with two releases of the table would take turns."""
        current = prices.current(self._home)
        now = self._database.generation, current
        if now != self._priced:
            with self._database.connection() as db:
                if tables.is_current(db) and prices.indexed(db) != current.name:
                    with tables.writing(db, patience):
                        build.pricing.reprice(db, self._home)
            self._priced = now
            if current.error:
                warn(f"{current.error}; only list prices count")

    def catch_up(self, patience: float) -> None:
        if not self._ask_watcher():
            self.sync(None, patience)

    def sync(
        self,
        scope: changes.Scope,
        patience: float,
        afresh: bool = False,
        progress: Progress | None = None,
    ) -> "Work | None":
        """None: there was nothing to do."""
        tick = self._writes.latest()
        work, generation = self._take_in(scope, patience, afresh, progress)
        self._follow_prices(patience)
        if scope is None and self.behind() is None:
            self._synced = generation, tick
        return work

    def _take_in(
        self,
        scope: changes.Scope,
        patience: float,
        afresh: bool = False,
        progress: Progress | None = None,
        *,
        is_ours: bool = False,
    ) -> tuple["Work | None", int]:
        """With the generation that it was done in."""
        with self._database.connection() as db:
            generation = self._database.generation
            if not (afresh or self._differs(db, scope)):
                return None, generation
            with tables.writing(db, patience):
                work = build.sync.run(
                    db, self._home, scope, afresh=afresh, progress=progress, is_ours=is_ours
                )
        self.census = work.census or self.census
        for path in work.unread:
            self._writes.remind(path)
        return work, generation

    def _differs(self, db: apsw.Connection, scope: changes.Scope) -> bool:
        db.execute("BEGIN")
        differs = not tables.is_current(db) or bool(self.differing(db, scope))
        db.execute("COMMIT")
        return differs

    def differing(self, db: apsw.Connection, scope: changes.Scope) -> set[str]:
        if scope is not None:
            return changes.differing(db, self._home, scope, changes.look(self._home, scope))
        census = self.census = Census(self._home)
        return changes.differing(db, self._home, None, census.take_files())
