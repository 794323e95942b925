"""A store and a tenant's view of it, awaited."""

from collections.abc import Callable
from functools import partial, wraps
from typing import ParamSpec, Self

import namzu_store as plain
from namzu_store import ExternalRef, WorkspaceDriver, awaiting, waiting
from namzu_store.aio import parts
from namzu_store.aio.twins import Twin, changes, iterates, opens, reads
from namzu_store.aio.writer import call_off, writer_of

P = ParamSpec("P")


class Watcher(Twin[plain.Watcher]):
    """`namzu_store.Watcher`, awaited."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def wait(self, timeout: float | None = None) -> bool:
        """Wait for the watcher to stop, and return whether it has. Raises what made it fail.

        Args:
            timeout: The most seconds to wait.
        """
        has_stopped = partial(self.blocking.wait, 0)
        await awaiting.idle(waiting.until(has_stopped, timeout))
        return has_stopped()

    close = changes(plain.Watcher.close)


class View(Twin[plain.View]):
    """`namzu_store.View`, awaited. Get one from `Store.for_tenant`."""

    @property
    def tenant(self) -> str | None:
        """The tenant's name, or None for the owner."""
        return self.blocking.tenant

    def id_for(self, ref: ExternalRef) -> str:
        """Return the id that a session created for a reference has, or would have.

        Args:
            ref: Your own name for the session.
        """
        return self.blocking.id_for(ref)

    create_session = opens(plain.View.create_session, writer_of, call_off)
    resume = opens(plain.View.resume, writer_of, call_off)
    get_or_create = opens(plain.View.get_or_create, writer_of, call_off)
    annotate = changes(plain.View.annotate)
    delete = changes(plain.View.delete)
    redact = changes(plain.View.redact)
    ancestry = reads(plain.View.ancestry)
    annotations = reads(plain.View.annotations)
    children = reads(plain.View.children)
    count_cold = reads(plain.View.count_cold)
    drill = reads(plain.View.drill)
    excerpt = reads(plain.View.excerpt)
    files = reads(plain.View.files)
    find = reads(plain.View.find)
    find_secrets = reads(plain.View.find_secrets)
    get = reads(plain.View.get)
    messages = reads(plain.View.messages)
    refresh = reads(plain.View.refresh)
    refs = reads(plain.View.refs)
    search = reads(plain.View.search)
    sessions = reads(plain.View.sessions)
    stats = reads(plain.View.stats)
    tree = reads(plain.View.tree)
    turns = reads(plain.View.turns)
    data = iterates(plain.View.data)
    follow = iterates(plain.View.follow)
    records = iterates(plain.View.records)
    transcript = iterates(plain.View.transcript)

    @property
    def projects(self) -> parts.Projects:
        """Names, limits and moves projects."""
        return parts.Projects(self.blocking.projects)

    @property
    def threads(self) -> parts.Threads:
        """Groups a project's sessions."""
        return parts.Threads(self.blocking.threads)

    @property
    def delegation(self) -> parts.Delegation:
        """Links sessions, and hands them off."""
        return parts.Delegation(self.blocking.delegation)

    @property
    def replay(self) -> parts.Replays:
        """Reads checkpoints, and starts again from an earlier point."""
        return parts.Replays(self.blocking.replay)

    @property
    def archive(self) -> parts.Archive:
        """Moves sessions into cold storage and back."""
        return parts.Archive(self.blocking.archive)

    @property
    def memory(self) -> parts.Memory:
        """Keeps a project's notes."""
        return parts.Memory(self.blocking.memory)

    @property
    def workspaces(self) -> parts.Workspaces:
        """Makes and disposes of the folders that sessions work in."""
        return parts.Workspaces(self.blocking.workspaces)


class Store(View):
    """`namzu_store.Store`, awaited. Get one from `namzu_store.aio.open`."""

    def __init__(self, store: plain.Store) -> None:
        super().__init__(store)
        self._store = store

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def blocking(self) -> plain.Store:
        """The same store with the blocking API, for threads and for `namzu_store.transfer`."""
        return self._store

    @property
    def home(self) -> str:
        """The real path of the home."""
        return self._store.home

    @property
    def index_path(self) -> str:
        """The path by which other programs can open the index."""
        return self._store.index_path

    def for_tenant(self, name: str) -> View:
        """Return a view that holds one tenant's data and nothing else.

        Args:
            name: Any name for the tenant. It needs no setting up.
        """
        return View(self._store.for_tenant(name))

    def register_workspace_driver(self, kind: str, driver: WorkspaceDriver) -> None:
        """Add a kind of workspace to this store.

        Args:
            kind: What a `WorkspaceSpec` names it by.
            driver: What makes and removes workspaces of that kind. It is called in threads.
        """
        self._store.register_workspace_driver(kind, driver)

    watch = opens(plain.Store.watch, lambda _, watcher: Watcher(watcher), plain.Watcher.close)
    close = changes(plain.Store.close)
    delete_tenant = changes(plain.Store.delete_tenant)
    rebuild = changes(plain.Store.rebuild)
    repair = changes(plain.Store.repair)
    sync = changes(plain.Store.sync)
    problems = reads(plain.Store.problems)
    schema = reads(plain.Store.schema)
    sql = reads(plain.Store.sql)
    verify = reads(plain.Store.verify)
    backup = changes(plain.Store.backup)


def _awaited(open_store: Callable[P, plain.Store]) -> Callable[P, Store]:
    @wraps(open_store)
    def open(*args: P.args, **kwargs: P.kwargs) -> Store:
        return Store(open_store(*args, **kwargs))

    return open


open = _awaited(plain.open)
