"""Makes a new session's log, which appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from namzu_store.engine import project_log
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.errors import InvalidInputError, RefusedError
from namzu_store.format import drafts, ids
from namzu_store.format.chain import Draft
from namzu_store.format.state import Traits
from namzu_store.log import disk, hints, identity, layout
from namzu_store.model import ExternalRef


class NewSession(msgspec.Struct, kw_only=True):
    """A new session's first records."""

    id: str
    cwd: str
    agent: str = "agent"
    thread_id: str | None = None
    title: str | None = None
    title_source: str = "named"
    refs: tuple[ExternalRef, ...] = ()
    traits: Traits = msgspec.field(default_factory=Traits)
    metadata: dict[str, Any] = {}
    lineage: dict[str, Any] = {}
    at: str | None = None
    path: str = ""
    was_looked_for: bool = False
    """Whether the caller has just found no session with this id."""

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
        if self.metadata:  # only a root has any yet
            records.append(drafts.fact("metadata", tenant.id, {"value": self.metadata}))
        for record in records:
            record.ts = self.at
        return records


def begin(scope: Scope, project: ProjectLog, new: NewSession, *, writer: bool) -> Journal:
    """An unpublished log with its first records. Only a writer's takes the lease."""
    home, tenant = scope
    path = new.path or layout.root_log(home.path, project.slug, new.id)
    home_id = None if tenant.id else identity.ensure(home.path)
    records = new.records(ids.id_of_name(project.file().project_id), tenant, home_id)
    journal = home.journals.create(path, new.id, tenant.id)
    try:
        if writer:
            home.journals.of_writers[new.id] = journal
            journal.take_lease(lasting=True)
        journal.write(*records)
    except BaseException:
        abandon(home, journal)
        raise
    return journal


def abandon(home: Home, journal: Journal) -> None:
    """Leave nothing of a log that was never published."""
    journal.close()
    if not os.path.exists(journal.path):
        with suppress(OSError):  # the caller is told of the first failure
            hints.remove(home.path, journal.id)
            disk.remove_tree(journal.appender.folder, sparing=layout.SUBAGENTS)


def _project_for(scope: Scope, new: NewSession, thread: str | None) -> ProjectLog:
    project = project_log.ensure(scope, new.cwd)
    if thread is not None:
        new.thread_id = scope.tenant.thread_id(thread)
        new.traits.thread = thread
    project.require_open_thread(new.thread_id)
    return project


@contextmanager
def _reserving(home: Home, new: NewSession) -> Iterator[None]:
    """An id that comes from a reference may be in use, or wanted by another process too."""
    if not ids.is_derived(new.id):
        yield
        return
    with hints.reserving(home.path, new.id):
        with disk.reporting(f"look for session {new.id} in", home.path):  # a rival leaves a hint
            may_exist = not new.was_looked_for or hints.read(home.path, new.id)
        if may_exist and home.finder.locate(new.id):
            raise exists(new.id)
        yield


@contextmanager
def root(scope: Scope, new: NewSession, thread: str | None, *, writer: bool) -> Iterator[Journal]:
    """Fill the journal inside the block; the session appears, whole, when it ends."""
    home, tenant = scope
    new.records(new.id, tenant)  # refuse bad input before a project is made
    workspace, journal, is_taken = new.traits.workspace, None, False
    try:
        if workspace:  # a driver may take minutes, so not under the home's lock
            with home.lock.shared():
                _project_for(scope, new, thread)
            with disk.reporting("make", workspace.path):
                home.workspaces.create(workspace)
        with home.lock.shared(), _reserving(home, new):
            project = _project_for(scope, new, thread)
            journal = begin(scope, project, new, writer=writer)
            try:
                yield journal
                if thread is not None and new.thread_id:
                    project.ensure_thread(new.thread_id, thread)
                project.tell_of_file()  # whoever made it may have died before telling
                try:
                    journal.publish()
                except FileExistsError:
                    is_taken = True
                    raise exists(new.id) from None
            except BaseException:
                abandon(home, journal)
                raise
        home.finder.remember(new.id, journal.path)
        if not writer:
            journal.close()
    except BaseException:
        if journal:
            journal.close()
        if workspace and (is_taken or not (journal and os.path.exists(journal.path))):
            home.workspaces.dispose(workspace)
        raise


def exists(session_id: str) -> RefusedError:
    message = f"session {session_id} already exists"
    return RefusedError(message, reason="exists", blockers=(session_id,))
