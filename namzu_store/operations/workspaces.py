"""Gives a session that exists a workspace, and takes it away again."""

from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import WorkspaceError
from namzu_store.log import disk
from namzu_store.model import Workspace, WorkspaceSpec, WorkspaceState


def of(place: Place) -> Workspace | None:
    return family.read(place).state.traits.workspace


def inspect(home: Home, place: Place) -> WorkspaceState:
    workspace = of(place)
    if workspace is None:
        return WorkspaceState(False)
    with disk.reporting("read", workspace.path):
        return home.workspaces.driver(workspace.kind).inspect(workspace)


def attach(home: Home, place: Place, spec: WorkspaceSpec, source: Workspace | None) -> Workspace:
    with home.journals.editing(place.id) as journal, disk.reporting("prepare", journal.path):
        if inspect(home, journal.place).exists:
            raise WorkspaceError(f"session {place.id} has a workspace; dispose of it first")
        project = ProjectLog(Scope(home), journal.place.slug)
        workspace = home.workspaces.plan(spec, project.slug, project.file().cwd, place.id, source)
        journal.appender.ready()
        before = journal.appender.head
        try:
            home.workspaces.create(workspace)
            journal.write(journal.fact("session", {"workspace": workspace}))
        except BaseException:
            if journal.appender.head.seq <= before.seq:
                home.workspaces.dispose(workspace)
            raise
    return workspace


def dispose(home: Home, place: Place, *, force: bool) -> None:
    if of(place) is None:
        return
    with home.journals.editing(place.id) as journal:
        if workspace := journal.state().traits.workspace:
            if not force:
                home.workspaces.require_clean(workspace)
            with disk.reporting("remove", workspace.path):
                home.workspaces.dispose(workspace)
            journal.write(journal.fact("session", {"workspace": None}))


def shared_root(scope: Scope, place: Place) -> str:
    """Of the session, or of its nearest ancestor that has a shared workspace."""
    line, _, _ = family.ancestors(scope.home, family.read(place))
    for member in line:
        workspace = member.state.traits.workspace
        if workspace and (root := scope.home.workspaces.shared.root_of(workspace)):
            scope.tenant.require(member.state.tenant_id, f"workspace {root}")
            return root
    raise WorkspaceError(f"session {place.id} has no shared workspace")
