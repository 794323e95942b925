"""The owner's view of a home."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, Self

from namzu_store.errors import InvalidInputError
from namzu_store.index.query import catalogue
from namzu_store.log import layout
from namzu_store.model import Problem, RepairReport, SyncReport
from namzu_store.sessions.context import Context, Shared, Tenant
from namzu_store.api.view import View

if TYPE_CHECKING:
    from namzu_store.index.watch.watcher import Watcher
    from namzu_store.workspaces.driver import WorkspaceDriver

Progress = Callable[[int, int], None]


class Store(View):
    """Everything in a home. Get one from `namzu_store.open`."""

    def __init__(self, shared: Shared) -> None:
        super().__init__(Context(shared))
        self._watchers: list[Watcher] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also closes the writers and watchers that are still open."""
        shared = self._context.shared
        with ExitStack() as stack:
            stack.callback(shared.index.close)
            stack.callback(setattr, shared, "closed", True)
            for watcher in self._watchers:
                stack.callback(watcher.close)
            for writer in list(shared.writers.values()):
                stack.callback(writer.close)

    @property
    def home(self) -> str:
        return self._context.home

    @property
    def index_path(self) -> str:
        return self._context.index.path

    def for_tenant(self, name: str) -> View:
        return View(self._context.as_tenant(Tenant.named(name)))

    def sync(self, *, progress: Progress | None = None) -> SyncReport:
        """Read what changed in the home. `progress` gets the bytes done and the bytes to do."""
        return self._sync(False, progress)

    def rebuild(self, *, progress: Progress | None = None) -> SyncReport:
        """Read everything again, on all cores. Readers see the old rows until it is done."""
        return self._sync(True, progress)

    def _sync(self, afresh: bool, progress: Progress | None) -> SyncReport:
        self._context.enter()
        work = self._context.index.sync(afresh=afresh, progress=progress)
        done = (work.files_read, work.files_removed, work.bytes_read) if work else (0, 0, 0)
        return self._context.query(
            lambda db: SyncReport(catalogue.session_count(db), *done, catalogue.problems(db))
        )

    def watch(self) -> "Watcher":
        """Sync, then keep the index fresh from a thread. A home takes one watcher at a time."""
        from namzu_store.index.watch.watcher import Watcher

        self._context.enter()
        self._watchers.append(Watcher(self._context.index))
        return self._watchers[-1]

    def sql(
        self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = (), *, timeout: float = 10
    ) -> list[dict[str, Any]]:
        """Run read-only SQL on the public tables, for `timeout` seconds at most."""
        from namzu_store.index.query import sql

        return self._context.query(lambda db: sql.run(db, query, parameters, timeout))

    def schema(self) -> str:
        """The public tables, as commented SQL."""
        from namzu_store.index.query import sql

        return sql.public_schema()

    def problems(self) -> list[Problem]:
        """What indexing found wrong."""
        return self._context.query(catalogue.problems)

    def verify(self, *, progress: Progress | None = None) -> list[Problem]:
        """Read every log and spill again and compare with the index.

        A `torn_tail` is what a crash leaves, not damage: no acknowledged write is in it.
        """
        from namzu_store.index import verify
        from namzu_store.log import sweep

        self._context.enter()
        sweep.warn_on_verify(self.home)
        return verify.verify(self._context.index, progress)

    def repair(self, id: str, *, dry_run: bool = False) -> RepairReport:
        """Chain a damaged log's readable records anew, keeping the original aside.

        A project's slug in place of an id mends that project's own log.
        """
        from namzu_store.operations import repair_

        return repair_.mend(self._context, id, dry_run)

    def register_workspace_driver(self, kind: str, driver: "WorkspaceDriver") -> None:
        self._context.shared.workspaces.drivers[kind] = driver


def open(
    home: str | os.PathLike[str] | None = None,
    index: str | os.PathLike[str] | None = None,
    *,
    durability: Literal["full", "process"] = "full",
) -> Store:
    """Open a home: `NAMZU_HOME` or `~/.namzu` by default. Nothing is read or made yet.

    With `durability="process"` appends are not synced: much faster, and they survive a crash
    of the program but not of the machine.
    """
    if durability not in ("full", "process"):
        raise InvalidInputError(f"durability is 'full' or 'process', not {durability!r}")
    index = index or os.environ.get("NAMZU_INDEX")
    path = os.path.realpath(os.path.expanduser(index)) if index else None
    return Store(Shared(layout.find_home(home), path, durability == "full"))
