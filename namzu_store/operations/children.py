"""Makes children, which exist only once one record in their parent's log says so."""

import os
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.engine import family, limits
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.errors import NamzuError
from namzu_store.format import ids
from namzu_store.format.chain import Draft
from namzu_store.format.lineage import Claim
from namzu_store.format.state import Traits
from namzu_store.log import disk, hints, layout, spawn_lock
from namzu_store.model import Actor, Edge, Workspace, WorkspaceSpec
from namzu_store.operations import create
from namzu_store.operations.create import NewSession


class _Intended(msgspec.Struct):
    id: str
    nested: bool
    workspace: Workspace | None


class Child(msgspec.Struct):
    edge: Edge
    actor: Actor | None = None
    agent: str = "agent"
    workspace: WorkspaceSpec | None = None
    turn_id: str | None = None
    """The turn that spawns it, and so nests it."""
    id: str = msgspec.field(default_factory=ids.new_id)


class _Parent:
    def __init__(self, home: Home, journal: Journal) -> None:
        self._home, self._journal = home, journal
        self.scope = Scope(home, Tenant(journal.tenant_id, journal.state().traits.tenant))
        self.project = ProjectLog(self.scope, journal.place.slug)
        self._cwd = self.project.file().cwd or journal.state().cwd or ""

    def check(self, children: Sequence[Child]) -> tuple[str, int]:
        """Every refusal comes from here. Returns the parent's root and depth."""
        home, project, member = self._home, self.project.project(), family.of(self._journal)
        _, root_id, depth = family.ancestors(home, member)
        self.project.require_open_thread(member.state.thread_id)
        limits.check_depth(project, depth + 1)
        limits.check_width(home, project, member, len(children))
        for child in children:
            limits.check_intervention(home, project, child.id, child.edge.follows_up)
        return root_id, depth

    def plan_workspace(self, child: Child) -> Workspace | None:
        if child.workspace is None:
            return None
        own, slug = self._journal.state().traits.workspace, self.project.slug
        return self._home.workspaces.plan(child.workspace, slug, self._cwd, child.id, own)

    def plan(
        self, child: Child, workspace: Workspace | None, root_id: str, depth: int
    ) -> NewSession:
        parent, state = self._journal, self._journal.state()
        claim = Claim(child.edge, "provisional", root_id, depth + 1)
        new = NewSession(
            id=child.id,
            cwd=self._cwd,
            agent=child.agent,
            thread_id=state.thread_id,
            title=text.one_line(child.edge.description or "", text.TITLE_LENGTH),
            title_source="derived",
            traits=Traits(
                thread=state.traits.thread, actor=child.actor, claim=claim, workspace=workspace
            ),
        )
        if child.turn_id:
            new.path = layout.child_log(parent.path, child.id)
            new.lineage["parent"] = {
                "sessionId": parent.id,
                "turnId": child.turn_id,
                "toolCallId": child.edge.tool_call_id,
                "rootSessionId": root_id,
                "depth": depth + 1,
                "kind": child.edge.kind,
            }
        return new


def make(
    home: Home, journal: Journal, children: Sequence[Child], commit: Draft, *, writer: bool
) -> list[Journal]:
    """Make all of the children or none. The record `commit`, in the parent's journal, decides.

    An intent file comes first, so that the parent's next writer can undo a crash.
    """
    intent, made = layout.spawn_intent(journal.path), list[Journal]()
    with journal.lock, disk.reporting("spawn from", journal.path):
        parent = _Parent(home, journal)
        parent.check(children)
        planned = [(child, parent.plan_workspace(child)) for child in children]
        intended = [_Intended(child.id, bool(child.turn_id), place) for child, place in planned]
        undo_uncommitted(home, journal)
        try:
            journal.appender.ready()
            disk.make_folders(journal.appender.folder)
            disk.replace(intent, [values.dumps(intended)], durable=home.durable)
            for _, workspace in planned:  # not under the home's lock: a driver may be slow
                if workspace:
                    home.workspaces.create(workspace)
            with home.lock.shared(), spawn_lock.shared(home.path):
                above = parent.check(children)
                for child, workspace in planned:
                    new = parent.plan(child, workspace, *above)
                    if child.turn_id:
                        disk.make_folders(os.path.dirname(new.path))
                    made.append(create.begin(parent.scope, parent.project, new, writer=writer))
                    made[-1].publish()
                journal.write(commit)
                journal.commit()
            disk.discard(intent)
            for child_journal in made:
                home.finder.remember(child_journal.id, child_journal.path)
                if not writer:
                    child_journal.close()
            return made
        except BaseException:
            for child_journal in made:
                create.abandon(home, child_journal)
            with suppress(OSError, NamzuError):  # else the next writer does it
                undo_uncommitted(home, journal)
            raise


def undo_uncommitted(home: Home, parent: Journal) -> None:
    intent, slug = layout.spawn_intent(parent.path), parent.place.slug
    try:
        intended = msgspec.json.decode(disk.read(intent, values.MAX_BODY), type=list[_Intended])
    except FileNotFoundError:
        return
    except ValueError:
        intended = []  # never synced, so nothing was made after it
    for child in intended:
        if not ids.is_uuid(child.id) or child.id in parent.digest().facts["edge"]:
            continue
        nested = layout.child_log(parent.path, child.id)
        path = nested if child.nested else layout.root_log(home.path, slug, child.id)
        made = family.read(Place(child.id, path, slug)).state if os.path.exists(path) else None
        if made and not (made.claim and made.claim.mode == "provisional"):
            continue
        home.workspaces.dispose_if_known(child.workspace)
        disk.remove(path, durable=True)
        hints.remove(home.path, child.id)
        disk.remove_tree(layout.session_folder(path))
        disk.remove_if_empty(os.path.dirname(nested))
        home.changed(path)
    disk.remove(intent, durable=True)
