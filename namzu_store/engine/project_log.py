"""A project's own chained log, which holds its settings, threads and notes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal
from namzu_store.engine.journals import BRIEF_WAIT
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.errors import NotFoundError, RefusedError
from namzu_store.format import drafts, ids
from namzu_store.format.facts import ACTION_PREFIX
from namzu_store.format.records import Audit
from namzu_store.log import digests, disk, layout, projects
from namzu_store.log.reader import LogFile
from namzu_store.model import Project

Facts = dict[str, dict[str, Any]]


def real_cwd(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _is_slug(home: str, given: str) -> bool:
    is_name = given not in ("", ".", "..") and "/" not in given
    is_current = is_name and not layout.is_legacy_project(given)
    return is_current and os.path.isdir(layout.project_folder(home, given))


def find(scope: Scope, given: str) -> "ProjectLog | None":
    """By slug or by working directory."""
    home, tenant = scope
    home.enter()
    if _is_slug(home.path, given):
        found = ProjectLog(scope, given)
        tenant.require(found.tenant().id if tenant.id else None, f"project {given}")
        return found
    with disk.reporting("look for a project in", home.path):
        file = projects.find(home.path, real_cwd(given), tenant.id)
    return ProjectLog(scope, file.slug) if file else None


def require(scope: Scope, given: str) -> "ProjectLog":
    found = find(scope, given)
    if found is None:
        raise NotFoundError(f"no project {given!r} in {scope.home.path}")
    return found


def ensure(scope: Scope, cwd: str, project_id: str | None = None) -> "ProjectLog":
    home, tenant = scope
    with disk.reporting("make a project in", home.path):
        known = projects.find(home.path, cwd, tenant.id)
        file = known or projects.make(home.path, cwd, tenant.id, project_id)
    found = ProjectLog(scope, file.slug)
    if not known:
        found.tell_of_file()
    if tenant.id and not found.tenant().id:
        found.configure({"tenant": tenant.name, "tenant_id": tenant.id})
    return found


def find_or_make(scope: Scope, given: str) -> "ProjectLog":
    found = find(scope, given)
    is_half_made = found and scope.tenant.id and not found.tenant().id
    return found if found and not is_half_made else ensure(scope, real_cwd(given))


class ProjectLog:
    def __init__(self, scope: Scope, slug: str) -> None:
        self._home, self._writer_id, self.slug = scope.home, scope.tenant.id, slug
        self.folder = layout.project_folder(scope.home.path, slug)
        self.path = layout.project_log(scope.home.path, slug)
        self._journal: Journal | None = None

    def file(self) -> projects.ProjectFile:
        """With a stand-in for a `project.json` that is missing."""
        with disk.reporting("read", self.folder):
            found = projects.read(self._home.path, self.slug)
        return found or projects.ProjectFile(project_id=ids.derived_id(self.slug), cwd="")

    def tell_of_file(self) -> None:
        self._home.changed(f"{self.folder}/{layout.PROJECT_FILE}")

    def _facts(self, kind: str) -> Facts:
        """Another thread may change what this gives."""
        if not os.access(self.path, os.F_OK):
            return {}
        with disk.reporting("read", self.path):
            return digests.of(self.path).whole().facts[kind]

    def facts(self, kind: str) -> Facts:
        return dict(self._facts(kind))

    def fact(self, kind: str, key: str) -> dict[str, Any] | None:
        return self._facts(kind).get(key)

    def deleted(self, kind: str) -> set[str]:
        """The ids that it has ever recorded as that."""
        with disk.reporting("read", self.path), LogFile(self.path) as log:
            own = (record for record in log.records() if isinstance(record, Audit))
            found = [one.fact for one in own if one.action == ACTION_PREFIX + kind]
        return {str(data.get("id")) for data in found if data and data.get("deleted")}

    def settings(self) -> dict[str, Any]:
        return self.fact("project", "") or {}

    def tenant(self) -> Tenant:
        """It never changes, and is the log's first record unless something went wrong."""
        if not os.access(self.path, os.F_OK):
            return Tenant()
        with disk.reporting("read", self.path), LogFile(self.path) as log:
            first = next(log.first_facts(), {})
        settings = first if "tenant_id" in first else self.settings()
        return Tenant(settings.get("tenant_id"), settings.get("tenant"))

    def project(self) -> Project:
        cwd = self.file().cwd
        known = {"slug": self.slug, "cwd": cwd or None}
        name = os.path.basename(cwd) or cwd or self.slug
        return msgspec.convert({"name": name} | self.settings() | known, Project)

    def configure(self, changes: Mapping[str, object]) -> None:
        with self.locked():
            self.put("project", {**self.settings(), **changes})

    def require_open_thread(self, thread_id: str | None) -> None:
        thread = self.fact("thread", thread_id) if thread_id else None
        if thread and thread.get("archived"):
            message = f"thread {thread['name']!r} is archived and takes no new sessions"
            raise RefusedError(message, reason="thread_archived")

    def ensure_thread(self, thread_id: str, name: str) -> None:
        if not self.fact("thread", thread_id):
            with self.locked():
                if not self.fact("thread", thread_id):
                    thread = {"name": name, "created_at": ids.now(), "archived": False}
                    self.put("thread", {"id": thread_id, **thread})

    @contextmanager
    def locked(self) -> Iterator[Journal]:
        """Makes the log if there is none. Read `facts` inside to decide on a change."""
        if self._journal:
            yield self._journal
            return
        # First, unlike for a session: whoever holds this log is then never waiting for that.
        with self._home.lock.shared():
            if not os.path.exists(self.path):
                self._create()
            place = Place(self.slug, self.path, self.slug)
            journal = self._home.journals.at(place, BRIEF_WAIT)
            try:
                self._journal = journal
                yield journal
            finally:
                self._journal = None
                journal.close()

    def _create(self) -> None:
        file = self.file()
        if not os.path.isdir(self.folder):
            raise NotFoundError(f"project {self.slug} was moved or removed")
        with disk.reporting("create", self.path):
            disk.make_folders(os.path.dirname(self.path))
        journal = self._home.journals.create(self.path, ids.id_of_name(file.project_id), None)
        try:
            journal.write(drafts.session_started(journal.id, file.cwd, "namzu-store"))
            with suppress(FileExistsError):
                journal.publish()
        finally:
            journal.close()

    def put(self, kind: str, data: Mapping[str, object]) -> None:
        """Each record holds the whole of what it is about."""
        record = drafts.fact(kind, self._writer_id, data)
        with self.locked() as journal:
            journal.write(record)
