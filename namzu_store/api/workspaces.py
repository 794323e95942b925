"""`View.workspaces`."""

from namzu_store import operations
from namzu_store.engine.scope import Scope
from namzu_store.errors import WorkspaceError
from namzu_store.lazy import pathlib
from namzu_store.model import Workspace, WorkspaceSpec, WorkspaceState
from namzu_store.workspaces.scratch import scratch_folder
from namzu_store.workspaces.shared import SharedFolder


class Workspaces:
    """Makes and disposes of the folders that sessions work in.

    `create_session`, `spawn` and `handoff` can also make one.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def create(self, id: str, spec: WorkspaceSpec) -> Workspace:
        """Give a workspace to a session that has none.

        Args:
            id: The session, as for `View.get`.
            spec: What to make.
        """
        return operations.workspaces.attach(self._scope.home, self._scope.require(id), spec, None)

    def branch(self, id: str, source_id: str, *, label: str | None = None) -> Workspace:
        """Give a session a workspace that starts from another session's.

        Args:
            id: The session, as for `View.get`.
            source_id: The session that has a workspace.
            label: The new folder's name. By default the session's id.
        """
        source = operations.workspaces.of(self._scope.require(source_id))
        place = self._scope.require(id)
        if source is None:
            raise WorkspaceError(f"session {source_id} has no workspace")
        spec = WorkspaceSpec(source.kind, label=label)
        return operations.workspaces.attach(self._scope.home, place, spec, source)

    def inspect(self, id: str) -> WorkspaceState:
        """Say whether a session's workspace is there, on what ref, and with uncommitted work.

        Args:
            id: The session, as for `View.get`.
        """
        return operations.workspaces.inspect(self._scope.home, self._scope.require(id))

    def dispose(self, id: str, *, force: bool = False) -> None:
        """Remove a session's workspace. Doing it again is no error.

        Args:
            id: The session, as for `View.get`.
            force: Go on although it has uncommitted work.
        """
        operations.workspaces.dispose(self._scope.home, self._scope.require(id), force=force)

    def shared(self, id: str) -> SharedFolder:
        """Return the shared workspace of a session, or of its nearest ancestor that has one.

        Args:
            id: The session, as for `View.get`.
        """
        return SharedFolder(operations.workspaces.shared_root(self._scope, self._scope.require(id)))

    def scratch(self, id: str) -> "pathlib.Path":
        """Return a private temporary folder for a session, made if need be.

        Args:
            id: The session, as for `View.get`.
        """
        place = self._scope.require(id)
        return scratch_folder(place.slug, place.id)
