"""Which sessions a query is about, as SQL over `_sessions s`."""

import os
from collections.abc import Sequence
from typing import Any

import apsw
import msgspec

from namzu_store.index import paths
from namzu_store.log import layout
from namzu_store.values import dumps, scrub

EACH = "SELECT value FROM json_each(?)"
_FEW = 1000


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    tenant_id: str | None = None
    project: str | None = None
    status: str | None = None
    models: tuple[str, ...] = ()
    agent: str | None = None
    branch: str | None = None
    file: str | None = None
    tool: str | None = None
    failed_tool: str | None = None
    checkout: tuple[str, ...] = ()
    """A main checkout, and the other folders that belong to it."""
    session_ids: tuple[str, ...] | None = None
    since: str | None = None
    until: str | None = None
    tags: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    """Keys from `labels.metadata_keys`."""
    annotations: tuple[tuple[str, str | None], ...] = ()
    """Names, each with a canonical value or None for any."""
    thread_ids: tuple[str, ...] = ()
    children: bool = True
    archived: bool = True


def project_slugs(db: apsw.Connection, project: str, tenant_id: str | None) -> list[str]:
    """The folders that a slug, a working directory or a project's name stands for."""
    if project_exists(db, scrub(project)):
        return [project]
    cwd = scrub(os.path.realpath(os.path.expanduser(project.replace("\0", ""))))
    # A folder with no project.json has only its name to go by.
    by_rule = layout.slugs(cwd, tenant_id)[0]
    for condition, value in (
        ("cwd = :value", cwd),
        ("name = :value", scrub(project)),
        ("slug = :value AND cwd IS NULL", by_rule),
    ):
        query = f"SELECT slug FROM _projects WHERE {condition}"
        if tenant_id:  # its sessions may also be in a project that no tenant owns
            query = f"{query} AND tenant_id = :tenant UNION ALL {query} AND tenant_id IS NULL"
        if found := db.execute(query, {"value": value, "tenant": tenant_id}).fetchall():
            return [str(slug) for (slug,) in found]
    return []


def _checkout_slugs(
    db: apsw.Connection, folders: tuple[str, ...], tenant_id: str | None
) -> list[str]:
    """The projects in or below the folders, and those that were worktrees when imported."""
    own = "AND coalesce(tenant_id, :tenant) = :tenant" if tenant_id else ""
    given = [{"cwd": scrub(folder).rstrip("/"), "tenant": tenant_id} for folder in folders]
    below = db.executemany(
        f"""SELECT slug FROM _projects
            WHERE (cwd = :cwd OR (cwd >= :cwd || '/' AND cwd < :cwd || '0')) {own}""",
        given,
    ).fetchall()
    elsewhere = db.execute(
        f"""SELECT DISTINCT project FROM _facts JOIN _files USING (file)
            WHERE kind = 'checkout' AND key = :cwd {own}""",
        given[0],
    ).fetchall()
    return sorted({str(slug) for (slug,) in below + elsewhere})


def project_exists(db: apsw.Connection, slug: str) -> bool:
    path = f"{layout.PROJECTS}/{slug}/{layout.PROJECT_FILE}"
    return bool(db.execute("SELECT 1 FROM _files WHERE path = ?", (path,)).get)


def models_named(db: apsw.Connection, name: str, tenant_id: str | None) -> tuple[str, ...]:
    """The model of that name, or else all whose names have it as a part."""
    among = f"FROM _facts WHERE kind = 'model' {'AND tenant_id = :tenant' if tenant_id else ''}"
    given = {"key": scrub(name), "tenant": tenant_id}
    if not name or db.execute(f"SELECT 1 {among} AND key = :key LIMIT 1", given).get:
        return (scrub(name),)
    found, following = [""], f"SELECT min(key) {among} AND key > :key"
    while key := db.execute(following, given | {"key": found[-1]}).get:
        found.append(key)
    return tuple(key for key in found if name.casefold() in key.casefold()) or (scrub(name),)


def _narrowest_index(wanted: Filter, *, listed: bool) -> str:
    in_project = wanted.project is not None or wanted.checkout
    if wanted.thread_ids:
        return "_sessions_by_project_thread" if in_project else "_sessions_by_thread"
    if wanted.status not in (None, "idle"):
        if wanted.tenant_id:
            return "_sessions_by_tenant_status"
        return "_sessions_by_project_status" if in_project else "_sessions_by_status"
    if in_project:
        return "_sessions_by_tenant_project" if wanted.tenant_id else "_sessions_by_project"
    if wanted.agent is not None:
        return "_sessions_by_tenant_agent" if wanted.tenant_id else "_sessions_by_agent"
    if wanted.tenant_id:
        return "_sessions_by_tenant_listed" if listed else "_sessions_by_tenant"
    return "_sessions_listed" if listed else "_sessions_by_time"


class Where:
    """Conditions and their parameters, and the index that narrows them most."""

    def __init__(self, db: apsw.Connection, wanted: Filter) -> None:
        self.conditions = ["s.shown"]
        self.parameters: list[Any] = []
        archived = wanted.archived or wanted.status == "archived"
        if not wanted.children:
            self.add("s.is_top")
        if not archived:
            self.add("NOT s.archived")
        if wanted.since:
            self.add("s.updated_at >= ?", wanted.since)
        if wanted.until:
            self.add("s.updated_at < ?", wanted.until)
        if wanted.tenant_id:
            self._one_of("tenant_id", [wanted.tenant_id])
        if wanted.project is not None:
            self._one_of("project", project_slugs(db, wanted.project, wanted.tenant_id))
        if wanted.checkout:
            self._one_of("project", _checkout_slugs(db, wanted.checkout, wanted.tenant_id))
        if wanted.status == "idle":
            self.add("s.status = 'idle'")
        elif wanted.status:
            stored = "active" if wanted.status == "interrupted" else wanted.status
            self.add("s.status = ? AND s.status != 'idle'", stored)  # as its indexes say it
        if wanted.thread_ids:
            self._one_of("thread_id", list(wanted.thread_ids))
        if wanted.agent is not None:
            self.add("s.agent = ?", scrub(wanted.agent))
        self.index: str | None = _narrowest_index(wanted, listed=not (wanted.children or archived))
        if wanted.models:
            self._has_fact(db, "model", wanted.models, wanted.tenant_id)
        for kind in ("branch", "tool", "failed_tool"):
            if (key := getattr(wanted, kind)) is not None:
                self._has_fact(db, kind, (scrub(key),), wanted.tenant_id)
        for kind, keys in (("tag", wanted.tags), ("metadata", wanted.metadata)):
            for key in keys:
                self._has_fact(db, kind, (scrub(key),), wanted.tenant_id)
        for name, value in wanted.annotations:
            self._has_annotation(db, scrub(name), value, wanted.tenant_id)
        if wanted.file is not None:
            self._has_touched(db, scrub(wanted.file))
        if wanted.session_ids is not None:
            self.add(f"s.id IN ({EACH})", dumps(wanted.session_ids).decode())
            self.index = "_sessions_by_id"

    def add(self, condition: str, *parameters: object) -> None:
        self.conditions.append(condition)
        self.parameters += parameters

    def copy(self) -> "Where":
        other = object.__new__(Where)
        other.conditions, other.parameters = [*self.conditions], [*self.parameters]
        other.index = self.index
        return other

    def _one_of(self, column: str, allowed: list[str]) -> None:
        allowed = allowed or [""]
        self.add(f"s.{column} IN ({', '.join('?' * len(allowed))})", *allowed)

    def _has_fact(
        self, db: apsw.Connection, kind: str, keys: tuple[str, ...], tenant_id: str | None
    ) -> None:
        having = f"SELECT file FROM _facts WHERE kind = ? AND key IN ({', '.join('?' * len(keys))})"
        given = [kind, *keys]
        if tenant_id:
            having, given = f"{having} AND tenant_id = ?", [*given, tenant_id]
        self._among(db, having, given)

    def _has_touched(self, db: apsw.Connection, end: str) -> None:
        having = """SELECT DISTINCT file FROM _touches INDEXED BY _touches_by_name
                    WHERE name = ? AND substr('/' || path, ?) = ?"""
        ending = f"/{end.lstrip('/')}"
        self._among(db, having, [paths.name_of(end), -len(ending), ending])

    def _has_annotation(
        self, db: apsw.Connection, name: str, value: str | None, tenant_id: str | None
    ) -> None:
        asked = {"name": name, "value": value, "tenant_id": tenant_id}
        given = {column: wanted for column, wanted in asked.items() if wanted is not None}
        rows = f"FROM _annotated WHERE {' AND '.join(f'{column} = ?' for column in given)}"
        # The plus keeps SQLite on the index by session.
        each = f"SELECT 1 {rows.replace('tenant_id', '+tenant_id')} AND session_id = s.id"
        self._among(
            db, f"SELECT DISTINCT file {rows}", [*given.values()], f"{each} AND file = s.file"
        )

    def _among(
        self, db: apsw.Connection, having: str, given: Sequence[Any], each: str | None = None
    ) -> None:
        """Few sessions have it: fetch and sort them. Many do: walk by time and check `each`."""
        if db.execute(f"SELECT count(*) FROM ({having} LIMIT {_FEW})", given).get < _FEW:
            self.add(f"s.file IN ({having})", *given)
            self.index = None
        else:
            # Not EXISTS: SQLite makes a join of that, and then sorts all of several projects.
            self.add(f"({each or f'{having} AND file = s.file'}) IS NOT NULL", *given)

    @property
    def is_narrow(self) -> bool:
        """Whether the sessions are found without walking those of the whole home."""
        return self.index not in ("_sessions_by_time", "_sessions_listed")

    @property
    def table(self) -> str:
        return f"_sessions s INDEXED BY {self.index}" if self.index else "_sessions s NOT INDEXED"

    def __str__(self) -> str:
        return " AND ".join(self.conditions)
