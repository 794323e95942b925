"""What the owner and a tenant can both do."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from namzu_store.log import layout
from namzu_store.model import Actor, ExternalRef, WorkspaceSpec
from namzu_store.api.queries import Queries

# Each part is imported on first use, so that a command starts with only what it needs.
if TYPE_CHECKING:
    from namzu_store.operations.archive import Archive
    from namzu_store.api.delegation import Delegation
    from namzu_store.api.memory import Memory
    from namzu_store.api.workspaces import SessionFiles, Workspaces
    from namzu_store.engine.project_log import PathLike
    from namzu_store.api.projects import Projects
    from namzu_store.api.replay import Replays
    from namzu_store.api.threads import Threads
    from namzu_store.api.writer import SessionWriter


class View(Queries):
    """A store as one tenant sees it. Threads may share it.

    Lists hold only the tenant's data, and another tenant's id raises TenantIsolationError.
    """

    @property
    def tenant(self) -> str | None:
        return self._context.tenant.name

    def create_session(
        self,
        cwd: "PathLike" = ".",
        title: str | None = None,
        *,
        tags: Iterable[str] = (),
        ref: ExternalRef | None = None,
        thread: str | None = None,
        actor: Actor | str | None = None,
        agent: str = "agent",
        workspace: WorkspaceSpec | None = None,
    ) -> "SessionWriter":
        """With a `ref`, the id is `id_for(ref)`, and a second session for it is refused."""
        from namzu_store.operations import writers

        return writers.create(self._context, cwd, title, tags, ref, thread, actor, agent, workspace)

    def resume(self, id: str, *, wait: float = 0, brief: bool = False) -> "SessionWriter":
        """A writer again. SessionBusyError if another still has it after `wait` seconds.

        A `brief` one, to be closed within moments, opens faster: its lease is not renewed.
        """
        from namzu_store.operations import writers

        return writers.resume(self._context, id, wait, brief=brief)

    def get_or_create(
        self, ref: ExternalRef, cwd: "PathLike" = ".", title: str | None = None, *, wait: float = 30
    ) -> "SessionWriter":
        """A writer for the reference's session. Racing processes get the same one, in turn."""
        from namzu_store.operations import writers

        return writers.get_or_create(self._context, ref, cwd, title, wait)

    def delete(
        self, id: str, *, subtree: bool = False, force: bool = False, wait: float = 0
    ) -> list[str]:
        """Remove a session's log, side files, bundle, workspace and rows; return the ids removed.

        One with a parent or children needs `subtree`, and uncommitted work needs `force`.
        """
        from namzu_store.operations import delete

        return delete.delete(self._context, id, subtree, force, wait)

    def files(self, id: str) -> "SessionFiles":
        from namzu_store.api.workspaces import SessionFiles

        place = self._context.require(id)
        project = layout.project_folder(self._context.home, place.slug)
        return SessionFiles(layout.log_of(place.path), project)

    @cached_property
    def projects(self) -> "Projects":
        from namzu_store.api.projects import Projects

        return Projects(self._context)

    @cached_property
    def threads(self) -> "Threads":
        from namzu_store.api.threads import Threads

        return Threads(self._context)

    @cached_property
    def delegation(self) -> "Delegation":
        from namzu_store.api.delegation import Delegation

        return Delegation(self._context)

    @cached_property
    def replay(self) -> "Replays":
        from namzu_store.api.replay import Replays

        return Replays(self._context)

    @cached_property
    def archive(self) -> "Archive":
        from namzu_store.operations.archive import Archive

        return Archive(self._context)

    @cached_property
    def memory(self) -> "Memory":
        from namzu_store.api.memory import Memory

        return Memory(self._context)

    @cached_property
    def workspaces(self) -> "Workspaces":
        from namzu_store.api.workspaces import Workspaces

        return Workspaces(self._context)
