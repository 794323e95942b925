"""Which sessions a query is about, as SQL over `_sessions s`."""

import os
from typing import Any

import apsw
import msgspec

from namzu_store.format.values import scrub
from namzu_store.log import layout

_FEW = 1000


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    tenant_id: str | None = None
    project: str | None = None
    status: str | None = None
    model: str | None = None
    since: str | None = None
    until: str | None = None
    tag: str | None = None
    thread_ids: tuple[str, ...] = ()
    children: bool = True
    archived: bool = True


def project_slugs(db: apsw.Connection, project: str, tenant_id: str | None) -> list[str]:
    """The folders that a slug, a working directory or a project's name stands for."""
    if project_exists(db, scrub(project)):
        return [project]
    cwd = scrub(os.path.realpath(os.path.expanduser(project.replace("\0", ""))))
    found = db.execute(
        """SELECT project FROM _facts JOIN _files USING (file) WHERE kind = 'cwd' AND key = ?""",
        (cwd,),
    ).fetchall()
    found = (
        found
        or db.execute("SELECT slug FROM projects WHERE name = ?", (scrub(project),)).fetchall()
    )
    # A folder with no project.json has only its name to go by.
    by_rule = layout.slugs(cwd, tenant_id)[0]
    unnamed = "SELECT slug FROM projects WHERE slug = ? AND cwd IS NULL"
    return [str(slug) for (slug,) in found or db.execute(unnamed, (by_rule,))]


def project_exists(db: apsw.Connection, slug: str) -> bool:
    path = f"{layout.PROJECTS}/{slug}/{layout.PROJECT_FILE}"
    return bool(db.execute("SELECT 1 FROM _files WHERE path = ?", (path,)).get)


class Where:
    """Conditions and their parameters, and the index that narrows them most."""

    def __init__(self, db: apsw.Connection, wanted: Filter) -> None:
        self.conditions = ["s.shown"]
        self.parameters: list[Any] = []
        self.index: str | None = "_sessions_by_time"
        archived = wanted.archived or wanted.status == "archived"
        if not wanted.children:
            self.add("s.is_top")
        if not archived:
            self.add("NOT s.archived")
        if not wanted.children and not archived:
            self.index = "_sessions_listed"
        if wanted.since:
            self.add("s.updated_at >= ?", wanted.since)
        if wanted.until:
            self.add("s.updated_at < ?", wanted.until)
        if wanted.tenant_id:
            self._one_of("tenant_id", [wanted.tenant_id], "_sessions_by_tenant")
        if wanted.project is not None:
            slugs = project_slugs(db, wanted.project, wanted.tenant_id)
            self._one_of("project", slugs, "_sessions_by_project")
        if wanted.status == "idle":
            self.add("+s.status = 'idle'")
        elif wanted.status:
            stored = "active" if wanted.status == "interrupted" else wanted.status
            self._one_of("status", [stored], "_sessions_by_status")
        if wanted.thread_ids:
            self._one_of("thread_id", list(wanted.thread_ids), "_sessions_by_thread")
        for kind, key in (("model", wanted.model), ("tag", wanted.tag)):
            if key is not None:
                self._has_fact(db, kind, scrub(key))

    def add(self, condition: str, *parameters: object) -> None:
        self.conditions.append(condition)
        self.parameters += parameters

    def _one_of(self, column: str, allowed: list[str], index: str) -> None:
        allowed = allowed or [""]
        self.add(f"s.{column} IN ({', '.join('?' * len(allowed))})", *allowed)
        self.index = index

    def _has_fact(self, db: apsw.Connection, kind: str, key: str) -> None:
        """Few sessions have it: fetch and sort them. Many do: walk by time and check each."""
        having = "SELECT file FROM _facts WHERE kind = ? AND key = ?"
        if db.execute(f"SELECT count(*) FROM ({having} LIMIT {_FEW})", (kind, key)).get < _FEW:
            self.add(f"s.file IN ({having})", kind, key)
            self.index = None
        else:
            self.add(f"EXISTS ({having} AND file = s.file)", kind, key)

    @property
    def table(self) -> str:
        return f"_sessions s INDEXED BY {self.index}" if self.index else "_sessions s NOT INDEXED"

    def __str__(self) -> str:
        return " AND ".join(self.conditions)
