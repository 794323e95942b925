"""`View.archive`."""

import os
from datetime import timedelta

from namzu_store import operations
from namzu_store.api import arguments
from namzu_store.dialects.times import moment
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError, RefusedError
from namzu_store.model import Moment, PathLike, Session


def _folder(given: PathLike | None) -> str:
    if not given:
        raise RefusedError("name the folder that bundles are to go to", reason="no_folder")
    return os.path.abspath(os.path.expanduser(arguments.path(given, "the folder")))


class Archive:
    """Moves sessions into cold storage and back. Nothing is ever archived unless you ask."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def put(self, id: str, folder: PathLike | None, *, force: bool = False) -> str:
        """Move an idle or failed session into a bundle, and return the bundle's path.

        A tombstone keeps its title, totals and place in the tree. Its workspace is disposed of.

        Args:
            id: The session, as for `View.get`.
            folder: Where the bundle goes.
            force: Go on although the workspace has uncommitted work.
        """
        place = self._scope.require(id)
        return operations.archive.put(self._scope.home, place.id, _folder(folder), force=force)

    def restore(self, id: str, bundle: PathLike | None = None) -> None:
        """Bring a session back, byte for byte. A bundle outside the home is left in place.

        Args:
            id: The session, as for `View.get`.
            bundle: The bundle's path, if it has moved.
        """
        path = arguments.path(bundle, "the bundle") if bundle else None
        operations.archive.restore(self._scope.home, self._scope.require(id).id, path)

    def retain(
        self,
        folder: PathLike | None = None,
        *,
        idle_for: Moment | None = None,
        keep_per_project: int | None = None,
        dry_run: bool = False,
        delete: bool = False,
    ) -> list[Session]:
        """Archive or delete old and surplus sessions, and return them.

        Those that are busy or have uncommitted work are left, and not returned. So is every tree
        in which a session is paused or waits on a decision.

        Args:
            folder: Where the bundles go. A dry run needs none, and `delete` takes none.
            idle_for: Take what has not been active for so long, or since then.
            keep_per_project: Take all but so many of each project's newest.
            dry_run: Only say which they would be.
            delete: Delete whole trees for good, cold sessions too. A tree counts as one, and is
                as old as its newest session.
        """
        keep = None if keep_per_project is None else arguments.count(keep_per_project, "keep")
        since = "" if idle_for is None else moment(idle_for)
        scope, rule = self._scope, operations.retention.Rule(since, keep)
        if not arguments.instance(delete, bool, "delete"):
            return operations.retention.archive_due(
                scope, rule, None if dry_run else _folder(folder)
            )
        if folder is not None:
            raise InvalidInputError("give a folder to archive to, or delete=True, but not both")
        if idle_for is None and keep is None:
            raise InvalidInputError("say what to delete, with idle_for or keep_per_project")
        if isinstance(idle_for, timedelta) and idle_for < timedelta(0):
            raise InvalidInputError(f"idle_for is negative ({idle_for}), so all would go")
        return operations.retention.delete_due(scope, rule, dry_run=dry_run)
