"""What a kind of workspace must provide."""

import os
from typing import Protocol

from msgspec import Struct

from namzu_store.log import layout
from namzu_store.model import Workspace, WorkspaceState


class WorkspaceRequest(Struct, frozen=True):
    """`folder` is where the project keeps workspaces. With `parent`, branch from that one."""

    label: str
    base_ref: str
    cwd: str
    folder: str
    parent: Workspace | None = None


class WorkspaceDriver(Protocol):
    def plan(self, request: WorkspaceRequest) -> Workspace:
        """Say what `create` would make, touching nothing, so that a crash can be undone."""

    def create(self, workspace: Workspace) -> None: ...

    def inspect(self, workspace: Workspace) -> WorkspaceState: ...

    def dispose(self, workspace: Workspace) -> None:
        """Remove it, dirty or not. It may be half made or already gone."""


def is_in_home(home: str, path: str) -> bool:
    """A log may come from anywhere, so a path in one is never trusted to be ours to remove."""
    parts = os.path.normpath(path).removeprefix(f"{home}/{layout.PROJECTS}/").split("/")
    if not parts[0] or parts[1:2] != [layout.WORKTREES] or len(parts) < 3 or parts[0] == "..":
        return False
    folder = os.path.realpath(f"{layout.project_folder(home, parts[0])}/{layout.WORKTREES}")
    return os.path.realpath(path) == "/".join([folder, *parts[2:]])
