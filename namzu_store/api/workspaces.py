"""Where a session's other files are: workspaces, its scratch folder, and side files."""

from hashlib import sha256
from pathlib import Path

from namzu_store import values
from namzu_store.errors import InvalidInputError, WorkspaceError
from namzu_store.format import ids
from namzu_store.log import disk, layout
from namzu_store.model import Workspace, WorkspaceSpec, WorkspaceState
from namzu_store.engine import family
from namzu_store.sessions.context import Context
from namzu_store.engine.journal import editing
from namzu_store.engine.project_log import ProjectLog
from namzu_store.workspaces import shared
from namzu_store.workspaces.scratch import scratch_folder


class Workspaces:
    """`store.workspaces`. `create_session`, `spawn` and `handoff` can also make one."""

    def __init__(self, context: Context) -> None:
        self._context, self._registry = context, context.shared.workspaces

    def _of(self, id: str) -> Workspace | None:
        return family.read(self._context.require(id)).state.traits.workspace

    def create(self, id: str, spec: WorkspaceSpec) -> Workspace:
        return self._attach(id, spec, None)

    def branch(self, id: str, source_id: str, *, label: str | None = None) -> Workspace:
        """Give a session a workspace that starts from another session's."""
        source = self._of(source_id)
        self._context.require(id)
        if source is None:
            raise WorkspaceError(f"session {source_id} has no workspace")
        return self._attach(id, WorkspaceSpec(source.kind, label=label), source)

    def _attach(self, id: str, spec: WorkspaceSpec, source: Workspace | None) -> Workspace:
        with editing(self._context, id) as journal, disk.reporting("prepare", journal.path):
            if self.inspect(journal.id).exists:
                raise WorkspaceError(f"session {journal.id} has a workspace; dispose of it first")
            cwd = ProjectLog(self._context, journal.slug).file().cwd
            workspace = self._registry.plan(spec, journal.slug, cwd, journal.id, source)
            journal.appender.ready()
            before = journal.appender.head.seq
            try:
                self._registry.create(workspace)
                journal.write(journal.fact("session", {"workspace": workspace}))
            except BaseException:
                if journal.appender.head.seq == before:
                    self._registry.dispose(workspace)
                raise
        return workspace

    def inspect(self, id: str) -> WorkspaceState:
        workspace = self._of(id)
        if workspace is None:
            return WorkspaceState(False)
        return self._registry.driver(workspace.kind).inspect(workspace)

    def dispose(self, id: str, *, force: bool = False) -> None:
        """Refused with uncommitted work, unless forced. Doing it again is no error."""
        if self._of(id) is None:
            return
        with editing(self._context, id) as journal:
            if workspace := journal.state().traits.workspace:
                if not force:
                    self._registry.require_clean(workspace)
                with disk.reporting("remove", workspace.path):
                    self._registry.dispose(workspace)
                journal.write(journal.fact("session", {"workspace": None}))

    def shared(self, id: str) -> shared.SharedFolder:
        """The shared workspace of a session or of its nearest ancestor that has one."""
        line, _, _ = family.ancestors(self._context, family.read(self._context.require(id)))
        for member in line:
            workspace = member.state.traits.workspace
            if workspace and (root := self._registry.shared.root_of(workspace)):
                self._context.check_tenant(member.state.tenant_id, f"workspace {root}")
                return shared.SharedFolder(root)
        raise WorkspaceError(f"session {id} has no shared workspace")

    def scratch(self, id: str) -> Path:
        """A private temporary folder for the session, made if need be."""
        place = self._context.require(id)
        return scratch_folder(place.slug, place.id)


class SessionFiles:
    """The paths of a session's files, for hosts that keep their own there. Nothing is made."""

    def __init__(self, log: str, project: str) -> None:
        self.log = Path(log)
        self.folder = Path(layout.session_folder(log))
        self.file_history = self.folder / "file-history"
        self.lease = Path(layout.lease_copy(str(self.folder)))
        self.project_memory = Path(project, "memory")
        self._project = project

    def _named(self, folder: str, name: str) -> Path:
        return self.folder / folder / f"{layout.segment(name, 'the id')}.json"

    def task(self, id: str) -> Path:
        return self._named("tasks", id)

    def goal(self, id: str) -> Path:
        return self._named("goals", id)

    def feedback(self, message_id: str) -> Path:
        return self._named("feedback", _uuid(message_id))

    def budget(self, root_turn_id: str) -> Path:
        return self._named("budgets", _uuid(root_turn_id))

    def checkpoint(self, id: str) -> Path:
        return self.folder / layout.checkpoint_in_folder(_uuid(id))

    def spill(self, key: str) -> Path:
        name = sha256(values.label(key, "a spill's key").encode()).hexdigest()
        return self.folder / layout.SPILLS / f"{name}.txt"

    def spill_manifest(self, key: str) -> Path:
        return Path(f"{self.spill(key)}.manifest.json")

    def child_log(self, child_id: str) -> Path:
        return Path(layout.child_log(str(self.log), _uuid(child_id)))

    def child_meta(self, child_id: str) -> Path:
        return Path(layout.child_meta(str(self.child_log(child_id))))

    def resident(self, agent_key: str) -> Path:
        return Path(self._project, "residents", layout.segment(agent_key, "an agent key"))


def _uuid(given: str) -> str:
    if not isinstance(given, str) or not ids.is_uuid(given):
        raise InvalidInputError(f"{given!r:.60} is not a UUID")
    return given
