"""Projects: their names, limits and moves."""

from namzu_store import values
from namzu_store.errors import InvalidInputError
from namzu_store.index.query import catalogue
from namzu_store.log import disk, layout, scan
from namzu_store.model import Project
from namzu_store.operations import intents
from namzu_store.sessions.context import Context
from namzu_store.engine.project_log import PathLike, ProjectLog, real_cwd


class Projects:
    """`store.projects`. A project is named by its working directory or its slug."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def list(self) -> list[Project]:
        return self._context.query(lambda db: catalogue.projects(db, self._context.tenant.id))

    def get(self, project: PathLike = ".") -> Project | None:
        found = ProjectLog.find(self._context, project)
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
        """Set a project's name or limits, making the project if it is new."""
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
        log = ProjectLog.find_or_make(self._context, project)
        if changes:
            log.configure(changes)
        return log.project()

    def move(self, project: PathLike, to: PathLike) -> Project:
        """Keep a checkout's history under its new path, merged with any that is already there."""
        context, cwd = self._context, real_cwd(to)
        ProjectLog.require(context, project)
        with context.structure():
            old = ProjectLog.require(context, project)
            if old.file().cwd == cwd:
                return old.project()
            folder = f"{layout.PROJECTS}/{old.slug}"
            with disk.reporting("read", f"{context.home}/{folder}"):
                for name in scan.Scan(context.home).add([folder]).files:
                    if layout.session_id_of(name):
                        intents.require_no_writer(f"{context.home}/{name}")
            owner = context.as_tenant(old.tenant())
            new = ProjectLog.ensure(owner, cwd, old.file().project_id)
            intents.carry_out(owner, intents.Intent(move=(old.slug, new.slug)))
        return new.project()
