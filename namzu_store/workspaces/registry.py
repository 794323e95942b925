"""Maps each kind of workspace to its driver."""

import os

from namzu_store import values
from namzu_store.errors import WorkspaceError
from namzu_store.log import layout
from namzu_store.model import Workspace, WorkspaceSpec
from namzu_store.workspaces import git, shared
from namzu_store.workspaces.driver import WorkspaceDriver, WorkspaceRequest


class Registry:
    def __init__(self, home: str) -> None:
        self._home = home
        self.shared = shared.SharedWorkspaces(home)
        self.drivers: dict[str, WorkspaceDriver] = {
            git.KIND: git.GitWorktrees(home),
            shared.KIND: self.shared,
        }

    def driver(self, kind: str) -> WorkspaceDriver:
        if kind not in self.drivers:
            known = ", ".join(self.drivers)
            raise WorkspaceError(f"no driver for workspaces of kind {kind!r}; there is {known}")
        return self.drivers[kind]

    def plan(
        self, spec: WorkspaceSpec, slug: str, cwd: str, session_id: str, parent: Workspace | None
    ) -> Workspace:
        """Refuses a place that is taken, since undoing a failed spawn would remove it."""
        spec = values.checked(spec, WorkspaceSpec, "the WorkspaceSpec")
        driver = self.driver(spec.kind)
        request = WorkspaceRequest(
            layout.segment(spec.label or session_id, "a workspace label"),
            spec.base_ref,
            cwd,
            f"{layout.project_folder(self._home, slug)}/{layout.WORKTREES}",
            parent if parent and parent.kind == spec.kind else None,
        )
        workspace = driver.plan(request)
        if os.path.lexists(workspace.path) or driver.inspect(workspace).exists:
            raise WorkspaceError(f"{workspace.path} exists; choose another label")
        return workspace

    def create(self, workspace: Workspace) -> None:
        self.driver(workspace.kind).create(workspace)

    def require_clean(self, workspace: Workspace) -> None:
        if self.driver(workspace.kind).inspect(workspace).dirty:
            raise WorkspaceError(f"{workspace.path} has uncommitted work; save it, or use force")

    def dispose(self, workspace: Workspace) -> None:
        self.driver(workspace.kind).dispose(workspace)

    def dispose_if_known(self, workspace: Workspace | None) -> None:
        """For recovery, in a process that may not have registered the driver."""
        if workspace and workspace.kind in self.drivers:
            self.dispose(workspace)
