"""The parts of an open store, put together."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

import apsw

from namzu_store import lazy
from namzu_store.engine.finder import Finder
from namzu_store.engine.home_lock import HomeLock
from namzu_store.errors import ClosedError
from namzu_store.index.keeper import Index
from namzu_store.log import layout

if TYPE_CHECKING:
    from namzu_store.engine.journal import Journal
    from namzu_store.engine.journals import Journals
    from namzu_store.workspaces.registry import Registry

T = TypeVar("T")


class Recovery(Protocol):
    """Clears up after a crash. It lies above the engine, and so is passed in."""

    def finish_change(self, home: "Home") -> None: ...

    def dispose_of_workspaces(self, home: "Home") -> None: ...

    def undo_spawns(self, home: "Home", parent: "Journal") -> None: ...


class Closable(Protocol):
    def close(self) -> None: ...


class Home:
    """What only a writer needs is made on first use."""

    def __init__(
        self, path: str, index: str | None, durable: bool, recovery: Callable[[], Recovery]
    ) -> None:
        self.path, self.durable, self._recovery = path, durable, recovery
        self.index = Index(path, index)
        # Not in a cycle, so that a store that nobody closed lets go of its index when dropped.
        self._self: Home = weakref.proxy(self)
        home = self._self
        self.lock = HomeLock(
            path,
            lambda: recovery().finish_change(home),
            lambda: recovery().dispose_of_workspaces(home),
        )
        self.finder = Finder(path, self.index, self.lock)
        self.writers: weakref.WeakSet[Closable] = weakref.WeakSet()
        self.closed = False
        self.short_ids = True
        self.takers: dict[str, str] = {}  # who last held a reference, by the id that comes from it
        self._journals: list[Journals] = []  # of two that racing threads make, the first counts
        self._workspaces: list[Registry] = []

    @property
    def journals(self) -> "Journals":
        if not self._journals:
            undo = partial(self._recovery().undo_spawns, self._self)
            parts = self.index, self.finder, self.lock, undo
            make = lazy.module("namzu_store.engine.journals").Journals
            self._journals.append(make(*parts, durable=self.durable))
        return self._journals[0]

    @property
    def workspaces(self) -> "Registry":
        if not self._workspaces:
            make = lazy.module("namzu_store.workspaces.registry").Registry
            self._workspaces.append(make(self.path))
        return self._workspaces[0]

    def still_open(self) -> list[Closable]:
        return [*(j for journals in self._journals for j in journals.borrowed), *self.writers]

    def enter(self) -> None:
        """Every call starts here. A batch that the caller has open is made readable."""
        if self.closed:
            raise ClosedError(f"the store at {self.path} is closed")
        if self._journals:
            self._journals[0].flush_own_batches()

    def query(self, read: Callable[[apsw.Connection], T]) -> T:
        self.enter()
        return self.index.query(read)

    def relative(self, path: str) -> str:
        return layout.relative(self.path, path)

    def changed(self, path: str) -> None:
        """Have the next query of every process take in a file or folder."""
        self.index.writes.note(self.relative(path))

    def changing(self, path: str, change: Callable[[], T]) -> T:
        """Tell of a change however it ends. Ctrl-C could cut a `finally` short."""
        try:
            result = change()
            self.changed(path)
        except BaseException:
            self.changed(path)
            raise
        return result
