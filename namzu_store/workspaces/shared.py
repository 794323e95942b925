"""One folder for a session and its children, with a subfolder for each agent."""

import os
from typing import Any

from namzu_store import values
from namzu_store.errors import DamagedDataError, InvalidInputError, WorkspaceError
from namzu_store.lazy import pathlib
from namzu_store.log import disk, layout, locks
from namzu_store.model import Workspace, WorkspaceState
from namzu_store.workspaces.driver import WorkspaceRequest, is_in_home

KIND = "shared"
_MANIFEST = "manifest.json"
_SECTIONS = ("sources", "plans", "agents")


def _encoded(text: str) -> bytes:
    if not isinstance(text, str):
        raise InvalidInputError(f"expected text, not {text!r:.60}")
    return values.scrub(text).encode()


class SharedFolder:
    """Reads and writes the files of a shared workspace. No path that it gives leaves the folder.

    Attributes:
        root: The folder.
    """

    def __init__(self, root: str) -> None:
        self.root = pathlib.Path(os.path.realpath(root))

    def path(self, relative: str) -> "pathlib.Path":
        """Return a path inside the folder. One that leads out of it is refused.

        Args:
            relative: The path from the folder's root.
        """
        if not isinstance(relative, str | os.PathLike):
            raise InvalidInputError(f"expected a path, not {relative!r:.60}")
        found = (
            None if "\0" in str(relative) else pathlib.Path(os.path.realpath(self.root / relative))
        )
        if found is None or not found.is_relative_to(self.root):
            raise InvalidInputError(f"{relative!r} leads out of the shared workspace {self.root}")
        return found

    def agent_folder(self, agent: str) -> "pathlib.Path":
        """Return an agent's own subfolder, which is made and listed on first use.

        Args:
            agent: The agent's name.
        """
        relative = f"agents/{layout.segment(agent, 'an agent name')}"
        self._store("agents", agent, relative, None)
        return self.path(relative)

    def write_brief(self, agent: str, text: str) -> "pathlib.Path":
        """Write an agent's brief, and return its path.

        Args:
            agent: The agent's name.
            text: Markdown.
        """
        path = self.path(f"briefs/{layout.segment(agent, 'an agent name')}.md")
        with disk.reporting("write", str(path)):
            disk.make_folder(str(path.parent))
            disk.replace(str(path), [_encoded(text)])
        return path

    def add_source(self, name: str, text: str) -> "pathlib.Path":
        """Write a source file, list it in the manifest, and return its path.

        Args:
            name: The file's name.
            text: What it holds.
        """
        return self._store("sources", name, f"sources/{layout.segment(name, 'a name')}", text)

    def add_plan(self, name: str, text: str) -> "pathlib.Path":
        """Write a plan, list it in the manifest, and return its path.

        Args:
            name: The file's name.
            text: What it holds.
        """
        return self._store("plans", name, f"plans/{layout.segment(name, 'a name')}", text)

    def manifest(self) -> dict[str, dict[str, str]]:
        """Return the relative paths of sources, plans and agents, by name."""
        path = str(self.path(_MANIFEST))
        try:
            stored: Any = values.loads(disk.read(path, values.MAX_BODY))
            return {section: dict(stored.get(section, {})) for section in _SECTIONS}
        except FileNotFoundError:
            return {section: {} for section in _SECTIONS}
        except (ValueError, TypeError, AttributeError) as error:
            raise DamagedDataError(f"{path} cannot be read: {error}", path=path) from None

    def _store(self, section: str, name: str, relative: str, text: str | None) -> "pathlib.Path":
        path = self.path(relative)
        with disk.reporting("write", str(path)), locks.holding(str(self.root)):
            manifest = self.manifest()
            disk.make_folder(str(path if text is None else path.parent))
            if text is not None:
                disk.replace(str(path), [_encoded(text)])
            manifest[section][name] = relative
            disk.replace(str(self.path(_MANIFEST)), [values.dumps(manifest)])
        return path


def _unlist(folder: SharedFolder, agent: str) -> None:
    with locks.holding(str(folder.root)):
        manifest = folder.manifest()
        if manifest["agents"].pop(agent, None):
            disk.replace(str(folder.path(_MANIFEST)), [values.dumps(manifest)])


class SharedWorkspaces:
    """The first session's workspace is the whole folder; a child's is its agent's subfolder."""

    def __init__(self, home: str) -> None:
        self._home = home

    def root_of(self, workspace: Workspace) -> str | None:
        root = workspace.details.get("root", "")
        return root if is_in_home(self._home, root) and os.path.isdir(root) else None

    def plan(self, request: WorkspaceRequest) -> Workspace:
        if request.parent is None:
            root = f"{request.folder}/{request.label}"
            return Workspace(KIND, root, {"root": root})
        parent_root = self.root_of(request.parent)
        if parent_root is None:
            raise WorkspaceError(f"the shared workspace {request.parent.path} is gone")
        details = {"root": parent_root, "agent": request.label}
        return Workspace(KIND, f"{parent_root}/agents/{request.label}", details)

    def create(self, workspace: Workspace) -> None:
        disk.make_folders(workspace.details["root"])
        if agent := workspace.details.get("agent"):
            SharedFolder(workspace.details["root"]).agent_folder(agent)

    def inspect(self, workspace: Workspace) -> WorkspaceState:
        if not is_in_home(self._home, workspace.path) or not os.path.isdir(workspace.path):
            return WorkspaceState(False)
        names = (name for _, _, files in os.walk(workspace.path) for name in files)
        return WorkspaceState(True, dirty=any(name != _MANIFEST for name in names))

    def dispose(self, workspace: Workspace) -> None:
        if is_in_home(self._home, workspace.path):
            disk.remove_tree(workspace.path)
            disk.remove_if_empty(os.path.dirname(workspace.path))
        if (agent := workspace.details.get("agent")) and (root := self.root_of(workspace)):
            _unlist(SharedFolder(root), agent)
