"""`View.projects`."""

from namzu_store import engine, operations, values
from namzu_store.api import arguments
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.index.query import catalogue
from namzu_store.model import PathLike, Project


class Projects:
    """Names, limits and moves projects. A project is all that ran in one working directory."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def list(self) -> list[Project]:
        """List the projects by slug."""
        return self._scope.home.query(lambda db: catalogue.projects(db, self._scope.tenant.id))

    def get(self, project: PathLike = ".") -> Project | None:
        """Return a project, or None if there is no such one.

        Args:
            project: A working directory or a slug.
        """
        found = engine.project_log.find(self._scope, arguments.directory(project))
        return found.project() if found else None

    def configure(
        self,
        project: PathLike = ".",
        *,
        name: str | None = None,
        max_depth: int | None = None,
        max_width: int | None = None,
        max_intervention_depth: int | None = None,
    ) -> Project:
        """Set a project's name or limits, and return it. What is None stays as it is.

        Args:
            project: A working directory or a slug. A new project is made.
            name: What to show it as and filter by.
            max_depth: How far below its root a child may be.
            max_width: How many children of one session may be at work at once.
            max_intervention_depth: How long a chain of interventions may be.
        """
        limits = {
            "max_depth": max_depth,
            "max_width": max_width,
            "max_intervention_depth": max_intervention_depth,
        }
        changes: dict[str, object] = {key: n for key, n in limits.items() if n is not None}
        if not all(type(limit) is int and 0 <= limit < 2**31 for limit in changes.values()):
            raise InvalidInputError(f"limits are whole numbers from 0, not {changes}")
        if name is not None:
            changes["name"] = values.label(name, "a project's name", 256)
        log = engine.project_log.find_or_make(self._scope, arguments.directory(project))
        if changes:
            log.configure(changes)
        return log.project()

    def move(self, project: PathLike, to: PathLike) -> Project:
        """Keep a checkout's history under its new path, merged with any that is already there.

        Args:
            project: The old working directory, or the slug.
            to: The new working directory.

        Raises:
            SessionBusyError: A session of the project has a writer.
        """
        return operations.move.move(
            self._scope, arguments.directory(project), arguments.directory(to)
        )
