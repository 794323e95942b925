"""The owner's view of a home, and how to open one."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from namzu_store import api, operations
from namzu_store.api import arguments
from namzu_store.api.view import View
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.index import query as queries
from namzu_store.index.query import catalogue
from namzu_store.log import layout
from namzu_store.model import (
    BackupReport,
    Durability,
    PathLike,
    Problem,
    Progress,
    RepairReport,
    SyncReport,
)
from namzu_store.workspaces.driver import WorkspaceDriver


class Store(View):
    """Reads and writes everything in a home. Get one from `namzu_store.open`."""

    def __init__(self, home: Home) -> None:
        super().__init__(Scope(home))
        self._watchers: list[api.watcher.Watcher] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store, with the writers and watchers that are still open."""
        with ExitStack() as stack:
            stack.callback(self._home.index.close)
            stack.callback(setattr, self._home, "closed", True)
            for part in (*self._watchers, *self._home.still_open()):
                stack.callback(part.close)

    @property
    def home(self) -> str:
        """The real path of the home."""
        return self._home.path

    @property
    def index_path(self) -> str:
        """The path by which other programs can open the index."""
        return self._home.index.path

    def for_tenant(self, name: str) -> View:
        """Return a view that holds one tenant's data and nothing else.

        Args:
            name: Any name for the tenant. It needs no setting up.
        """
        return View(Scope(self._home, Tenant.named(name)))

    def delete_tenant(self, name: str, *, force: bool = False, wait: float = 0) -> list[str]:
        """Remove a tenant's sessions, projects, notes, bundles and workspaces; return the ids.

        Args:
            name: The tenant, as for `for_tenant`. One that has nothing is no error.
            force: Go on although a workspace has uncommitted work.
            wait: Seconds to wait for writers to close.

        Raises:
            SessionBusyError: One of its sessions has a writer. Nothing was removed.
        """
        scope, patience = Scope(self._home, Tenant.named(name)), arguments.seconds(wait, "the wait")
        return operations.delete_tenant.delete_tenant(scope, force, patience)

    def sync(self, *, progress: Progress | None = None) -> SyncReport:
        """Index what has changed in the home.

        Args:
            progress: Called with the bytes done and the bytes to do.
        """
        return self._sync(False, arguments.progress(progress))

    def rebuild(self, *, progress: Progress | None = None) -> SyncReport:
        """Index everything anew, on all cores. Readers see the old rows until it is done.

        Args:
            progress: Called with the bytes done and the bytes to do.
        """
        return self._sync(True, arguments.progress(progress))

    def _sync(self, afresh: bool, progress: Progress | None) -> SyncReport:
        self._home.enter()
        work = self._home.index.sync(afresh=afresh, progress=progress)
        done = (work.files_read, work.files_removed, work.bytes_read) if work else (0, 0, 0)
        return self._home.query(
            lambda db: SyncReport(catalogue.session_count(db), *done, catalogue.problems(db))
        )

    def watch(self) -> "api.watcher.Watcher":
        """Sync, and then keep the index fresh from a thread.

        Raises:
            RefusedError: The index has a watcher already.
        """
        self._home.enter()
        watcher = api.watcher.Watcher(self._home.index)
        self._watchers.append(watcher)
        return watcher

    def sql(
        self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = (), *, timeout: float = 10
    ) -> list[dict[str, Any]]:
        """Run read-only SQL on the public tables, and return the rows.

        Args:
            query: The SQL. `schema` describes the tables.
            parameters: Values for its `?` or `:name` marks.
            timeout: Seconds after which it is stopped.

        Raises:
            QueryError: The SQL is wrong, would write, or is too slow.
        """
        arguments.text(query, "the query")
        arguments.seconds(timeout, "the timeout")
        return self._home.query(lambda db: queries.sql.run(db, query, parameters, timeout))

    def schema(self) -> str:
        """Return the public tables as commented SQL."""
        return queries.sql.public_schema()

    def problems(self) -> list[Problem]:
        """List what indexing found wrong."""
        return self._home.query(catalogue.problems)

    def verify(self, *, progress: Progress | None = None) -> list[Problem]:
        """Read every log, spill and bundle again, compare with the index, and list what is wrong.

        A `torn_tail` is what a crash leaves, not damage: no acknowledged write is in it.

        Args:
            progress: Called with the bytes done and the bytes to do.
        """
        self._home.enter()
        return operations.verify.verify(self._home, arguments.progress(progress))

    def repair(self, id: str, *, dry_run: bool = False) -> RepairReport:
        """Chain a damaged log's readable records anew, keeping the original aside.

        Args:
            id: The session, as for `get`, or a project's slug for that project's own log.
            dry_run: Only report what would be done.
        """
        return operations.repair.repair_log(self._home, arguments.text(id, "the id"), dry_run)

    def backup(self, path: PathLike) -> BackupReport:
        """Write the whole home, cold sessions too, into one bundle. Others may go on writing.

        It holds every write that returned before the call. What cannot be read, such as a cold
        session's lost bundle, is logged as a warning and listed in the report.

        Args:
            path: The file, outside the home. It is replaced once the new one is whole.
        """
        self._home.enter()
        target = os.path.realpath(os.path.expanduser(arguments.path(path, "the backup's path")))
        return operations.backup.backup(self._home, target)

    def register_workspace_driver(self, kind: str, driver: WorkspaceDriver) -> None:
        """Add a kind of workspace to this store.

        Args:
            kind: What a `WorkspaceSpec` names it by.
            driver: What makes and removes workspaces of that kind.
        """
        self._home.workspaces.drivers[arguments.text(kind, "the kind")] = driver


def open_home(path: str, index: str | None, durable: bool) -> Home:
    return Home(path, index, durable, lambda: operations.recovery)


def open(
    home: PathLike | None = None,
    index: PathLike | None = None,
    *,
    durability: Durability = "full",
    short_ids: bool = True,
) -> Store:
    """Open a home. Nothing is read or made yet.

    Args:
        home: The folder of the logs. By default `NAMZU_HOME`, or else `~/.namzu`.
        index: The index file. By default `NAMZU_INDEX`, or else `index.sqlite` in the home.
        durability: With `"process"` appends are not synced. That is much faster, and they
            survive a crash of the program but not of the machine.
        short_ids: With False only a session's whole id names it. Set that where ids come from
            outside, as in a URL: `delete("0")` would delete a session whose id ends in 0.
    """
    arguments.one_of(durability, Durability, "durability")
    folder = layout.find_home(None if home is None else arguments.path(home, "the home"))
    given = index or os.environ.get("NAMZU_INDEX")
    path = (
        os.path.realpath(os.path.expanduser(arguments.path(given, "the index"))) if given else None
    )
    opened = open_home(folder, path, durability == "full")
    opened.short_ids = arguments.instance(short_ids, bool, "short_ids")
    return Store(opened)
