"""What a kind of workspace must provide."""

import os
from typing import Protocol

from msgspec import Struct

from namzu_store.log import layout
from namzu_store.model import Workspace, WorkspaceState


class WorkspaceRequest(Struct, frozen=True):
    """Tells a driver what workspace is wanted.

    Attributes:
        label: A name that is safe as part of a path.
        base_ref: What it starts from, for a driver that has such a thing.
        cwd: The project's working directory.
        folder: Where the project keeps its workspaces.
        parent: A workspace of the same kind to branch from.
    """

    label: str
    base_ref: str
    cwd: str
    folder: str
    parent: Workspace | None = None


class WorkspaceDriver(Protocol):
    """Makes and removes one kind of workspace. See `Store.register_workspace_driver`."""

    def plan(self, request: WorkspaceRequest) -> Workspace:
        """Say what `create` would make, touching nothing, so that a crash can be undone.

        Args:
            request: What is wanted.
        """

    def create(self, workspace: Workspace) -> None:
        """Make a workspace.

        Args:
            workspace: What `plan` returned.
        """

    def inspect(self, workspace: Workspace) -> WorkspaceState:
        """Say whether a workspace is there, and whether it has uncommitted work.

        Args:
            workspace: What `plan` returned.
        """

    def dispose(self, workspace: Workspace) -> None:
        """Remove a workspace, dirty or not.

        Args:
            workspace: What `plan` returned. It may be half made or already gone.
        """


def is_in_home(home: str, path: str) -> bool:
    """A log may come from anywhere, so a path in one is never trusted to be ours to remove."""
    parts = os.path.normpath(path).removeprefix(f"{home}/{layout.PROJECTS}/").split("/")
    if not parts[0] or parts[1:2] != [layout.WORKTREES] or len(parts) < 3 or parts[0] == "..":
        return False
    folder = os.path.realpath(f"{layout.project_folder(home, parts[0])}/{layout.WORKTREES}")
    return os.path.realpath(path) == "/".join([folder, *parts[2:]])
