"""Makes new sessions' logs: roots, and children that exist only once their parent says so."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.errors import InvalidInputError, NamzuError, RefusedError
from namzu_store.format import drafts, ids
from namzu_store.format.chain import Draft
from namzu_store.format.lineage import Claim
from namzu_store.format.state import Traits
from namzu_store.log import disk, hints, identity, layout
from namzu_store.model import Actor, Edge, ExternalRef, Workspace, WorkspaceSpec
from namzu_store.engine import family
from namzu_store.sessions.context import Context, Tenant
from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog


class Birth(msgspec.Struct, kw_only=True):
    """A new session's first records. Its tenant is the context's."""

    id: str
    cwd: str
    agent: str = "agent"
    thread_id: str | None = None
    title: str | None = None
    title_source: str = "named"
    refs: tuple[ExternalRef, ...] = ()
    traits: Traits = msgspec.field(default_factory=Traits)
    lineage: dict[str, Any] = {}
    at: str | None = None
    path: str = ""

    def records(self, project_id: str, tenant: Tenant, home_id: str | None = None) -> list[Draft]:
        if odd := [key for key in (tenant.id, self.thread_id) if key and not ids.is_uuid(key)]:
            raise InvalidInputError(f"the tenant or thread id {odd[0]!r:.60} is not a UUID")
        started = drafts.session_started(
            project_id, self.cwd, self.agent, tenant.id, self.thread_id, home_id, **self.lineage
        )
        records = [started]
        if self.title:
            records.append(drafts.titled(self.title, self.title_source))
        if self.refs:
            records.append(drafts.refs_changed("add", *self.refs))
        self.traits.tenant = tenant.name
        if traits := msgspec.to_builtins(self.traits):  # last: see State.claim
            records.append(drafts.fact("session", tenant.id, traits))
        for record in records:
            record.ts = self.at
        return records


def begin(context: Context, project: ProjectLog, birth: Birth, *, writer: bool) -> Journal:
    """An unpublished log with its first records. Only a writer's takes the lease."""
    path = birth.path or layout.root_log(context.home, project.slug, birth.id)
    home_id = None if context.tenant.id else identity.ensure(context.home)
    records = birth.records(ids.id_of_name(project.file().project_id), context.tenant, home_id)
    journal = Journal.create(context, path, birth.id)
    try:
        if writer:
            context.shared.journals[birth.id] = journal
            journal.claim(lasting=True)
        journal.write(*records)
    except BaseException:
        abandon(journal)
        raise
    return journal


def abandon(journal: Journal) -> None:
    """Leave nothing of a log that was never published."""
    journal.close()
    if not os.path.exists(journal.path):
        with suppress(OSError):  # the caller is told of the first failure
            hints.remove(journal.context.home, journal.id)
            disk.remove_tree(journal.appender.folder, sparing=layout.SUBAGENTS)


def _project_for(context: Context, birth: Birth, thread: str | None) -> ProjectLog:
    project = ProjectLog.ensure(context, birth.cwd)
    if thread is not None:
        birth.thread_id = context.tenant.thread_id(thread)
        birth.traits.thread = thread
    project.require_open_thread(birth.thread_id)
    return project


@contextmanager
def _reserving(context: Context, session_id: str) -> Iterator[None]:
    """An id that comes from a reference may be in use, or wanted by another process too."""
    if not ids.is_derived(session_id):
        yield
        return
    if context.locate(session_id):
        raise exists(session_id)
    with hints.reserving(context.home, session_id):
        if context.locate(session_id):
            raise exists(session_id)
        yield


@contextmanager
def root(context: Context, birth: Birth, thread: str | None, *, writer: bool) -> Iterator[Journal]:
    """Fill the journal inside the block; the session appears, whole, when it ends."""
    birth.records(birth.id, context.tenant)  # refuse bad input before a project is made
    workspace, journal, is_taken = birth.traits.workspace, None, False
    try:
        if workspace:  # a driver may take minutes, so not under the home's lock
            with context.structure(shared=True):
                _project_for(context, birth, thread)
            with disk.reporting("make", workspace.path):
                context.shared.workspaces.create(workspace)
        with context.structure(shared=True), _reserving(context, birth.id):
            project = _project_for(context, birth, thread)
            journal = begin(context, project, birth, writer=writer)
            try:
                yield journal
                if thread is not None and birth.thread_id:
                    project.ensure_thread(birth.thread_id, thread)
                try:
                    journal.publish()
                except FileExistsError:
                    is_taken = True
                    raise exists(birth.id) from None
            except BaseException:
                abandon(journal)
                raise
        context.remember(birth.id, journal.path)
        if not writer:
            journal.close()
    except BaseException:
        if journal:
            journal.close()
        if workspace and (is_taken or not (journal and os.path.exists(journal.path))):
            context.shared.workspaces.dispose(workspace)
        raise


def exists(session_id: str) -> RefusedError:
    message = f"session {session_id} already exists"
    return RefusedError(message, reason="exists", blockers=(session_id,))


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


def _check(parent: Journal, project: ProjectLog, children: Sequence[Child]) -> tuple[str, int]:
    """Every refusal comes from here. Returns the parent's root and depth."""
    context, limits = parent.context, project.project()
    member = family.Member(Place(parent.id, parent.path, parent.slug), parent.digest())
    _, root_id, depth = family.ancestors(context, member)
    project.require_open_thread(member.state.thread_id)
    family.check_depth(limits, depth + 1)
    family.check_width(context, limits, member, len(children))
    for child in children:
        family.check_intervention(context, limits, child.id, child.edge.follows_up)
    return root_id, depth


def _plan_workspace(parent: Journal, project: ProjectLog, child: Child) -> Workspace | None:
    if child.workspace is None:
        return None
    state = parent.state()
    cwd, plan = project.file().cwd or state.cwd or "", parent.context.shared.workspaces.plan
    return plan(child.workspace, parent.slug, cwd, child.id, state.traits.workspace)


def _plan(parent: Journal, project: ProjectLog, children: Sequence[Child]) -> list[Birth]:
    context, state = parent.context, parent.state()
    root_id, depth = _check(parent, project, children)
    cwd, births = project.file().cwd or state.cwd or "", []
    for child in children:
        claim = Claim(child.edge, "provisional", root_id, depth + 1)
        traits = Traits(thread=state.traits.thread, actor=child.actor, claim=claim)
        birth = Birth(id=child.id, cwd=cwd, agent=child.agent, traits=traits)
        birth.thread_id, birth.title_source = state.thread_id, "derived"
        birth.title = text.one_line(child.edge.description or "", text.TITLE_LENGTH)
        birth.path = layout.root_log(context.home, parent.slug, child.id)
        if child.turn_id:
            birth.path = layout.child_log(parent.path, child.id)
            birth.lineage["parent"] = {
                "sessionId": parent.id,
                "turnId": child.turn_id,
                "toolCallId": child.edge.tool_call_id,
                "rootSessionId": root_id,
                "depth": depth + 1,
                "kind": child.edge.kind,
            }
        births.append(birth)
    return births


def bear(
    parent: Journal, children: Sequence[Child], commit: Draft, *, writer: bool
) -> list[Journal]:
    """Make children whole or not at all. The one record `commit` in the parent's log decides.

    An intent file comes first, so that the parent's next writer can undo a crash.
    """
    tenant = Tenant(parent.tenant_id, parent.state().traits.tenant)
    context, intent = parent.context.as_tenant(tenant), layout.spawn_intent(parent.path)
    project = ProjectLog(context, parent.slug)
    journals: list[Journal] = []
    with parent.lock, disk.reporting("spawn from", parent.path):
        _check(parent, project, children)
        workspaces = [_plan_workspace(parent, project, child) for child in children]
        intended = [
            _Intended(child.id, child.turn_id is not None, workspace)
            for child, workspace in zip(children, workspaces, strict=True)
        ]
        undo_uncommitted(parent)
        try:
            parent.appender.ready()
            disk.make_folders(parent.appender.folder)
            disk.replace(intent, [values.dumps(intended)], durable=context.shared.durable)
            for workspace in filter(None, workspaces):  # not under the home's lock: it is slow
                context.shared.workspaces.create(workspace)
            with context.structure(shared=True):
                births = _plan(parent, project, children)
                for birth, planned in zip(births, workspaces, strict=True):
                    birth.traits.workspace = planned
                    if "parent" in birth.lineage:
                        disk.make_folders(os.path.dirname(birth.path))
                    journals.append(begin(context, project, birth, writer=writer))
                    journals[-1].publish()
                parent.write(commit)
                parent.commit()
            disk.discard(intent)
            for journal in journals:
                context.remember(journal.id, journal.path)
                if not writer:
                    journal.close()
            return journals
        except BaseException:
            for journal in journals:
                abandon(journal)
            with suppress(OSError, NamzuError):  # else the next writer does it
                undo_uncommitted(parent)
            raise


def undo_uncommitted(parent: Journal) -> None:
    context, intent = parent.context, layout.spawn_intent(parent.path)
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
        path = nested if child.nested else layout.root_log(context.home, parent.slug, child.id)
        born = (
            family.read(Place(child.id, path, parent.slug)).state if os.path.exists(path) else None
        )
        if born and not (born.claim and born.claim.mode == "provisional"):
            continue
        context.shared.workspaces.dispose_if_known(child.workspace)
        disk.remove(path, durable=True)
        hints.remove(context.home, child.id)
        disk.remove_tree(layout.session_folder(path))
        disk.remove_if_empty(os.path.dirname(nested))
        context.changed(path)
    disk.remove(intent, durable=True)
