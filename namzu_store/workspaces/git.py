"""A git worktree on the branch `namzu/<label>`."""

import os
import subprocess

from namzu_store.errors import WorkspaceError
from namzu_store.log import disk
from namzu_store.model import Workspace, WorkspaceState
from namzu_store.workspaces.driver import WorkspaceRequest, is_in_home

KIND = "git-worktree"
_POINTS_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def _run(folder: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
    environment = {k: v for k, v in os.environ.items() if k not in _POINTS_ELSEWHERE}
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=environment | {"GIT_OPTIONAL_LOCKS": "0"},
        )
    except (OSError, ValueError) as error:
        raise WorkspaceError(f"cannot run git: {error}") from None


def _git(folder: str, *arguments: str) -> str:
    done = _run(folder, *arguments)
    if done.returncode:
        raise WorkspaceError(f"git {arguments[0]} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()


def _commit(folder: str, ref: str) -> str | None:
    done = _run(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    return None if done.returncode else done.stdout.strip()


class GitWorktrees:
    def __init__(self, home: str) -> None:
        self._home = home

    def plan(self, request: WorkspaceRequest) -> Workspace:
        parent = request.parent
        source = parent.path if parent and self._exists(parent) else request.cwd
        _git(source, "rev-parse", "--git-dir")
        base, branch = _commit(source, request.base_ref), f"namzu/{request.label}"
        if base is None:
            raise WorkspaceError(f"{request.base_ref!r} is not a commit in {source}")
        if _commit(source, f"refs/heads/{branch}"):
            raise WorkspaceError(f"the branch {branch} exists in {source}; choose another label")
        details = {"repository": request.cwd, "branch": branch, "base": base}
        return Workspace(KIND, f"{request.folder}/{request.label}", details)

    def create(self, workspace: Workspace) -> None:
        details = workspace.details
        disk.make_folder(os.path.dirname(workspace.path))
        add = ("worktree", "add", "-b", details["branch"], "--", workspace.path, details["base"])
        done = _run(details["repository"], *add)
        # A failing post-checkout hook makes git exit non-zero with the worktree in place.
        if done.returncode and self.inspect(workspace).ref != details["branch"]:
            raise WorkspaceError(f"git could not make {workspace.path}: {done.stderr.strip()}")

    def _exists(self, workspace: Workspace) -> bool:
        return is_in_home(self._home, workspace.path) and os.path.isdir(workspace.path)

    def inspect(self, workspace: Workspace) -> WorkspaceState:
        path = workspace.path
        if not self._exists(workspace):
            return WorkspaceState(False)
        status = _run(path, "status", "--porcelain", "--untracked-files=normal")
        if status.returncode or not os.path.exists(f"{path}/.git"):
            return WorkspaceState(True, None, dirty=bool(os.listdir(path)))  # git cannot vouch
        ref = _run(path, "branch", "--show-current").stdout.strip() or _commit(path, "HEAD")
        return WorkspaceState(True, ref, bool(status.stdout))

    def dispose(self, workspace: Workspace) -> None:
        """The branch stays if it has commits of its own."""
        if not is_in_home(self._home, workspace.path):
            return
        repository, branch = (
            workspace.details.get("repository"),
            workspace.details.get("branch", ""),
        )
        if repository:
            _run(repository, "worktree", "remove", "--force", "--force", "--", workspace.path)
        disk.remove_tree(workspace.path)
        disk.remove_if_empty(os.path.dirname(workspace.path))
        if repository and branch.startswith("namzu/"):
            tip = _commit(repository, f"refs/heads/{branch}")
            if tip and tip == workspace.details.get("base"):
                _run(repository, "branch", "-D", "--", branch)
