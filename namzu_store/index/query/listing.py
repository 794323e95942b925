"""Queries that return sessions."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple, cast

import apsw
import msgspec

from namzu_store import values
from namzu_store.dialects.sources import PROGRAMS
from namzu_store.format import costs, refs
from namzu_store.format.refs import StoredRef
from namzu_store.index.query.filters import Filter, Where
from namzu_store.log import lease
from namzu_store.model import (
    Actor,
    Attribution,
    Edge,
    Session,
    Status,
    Summary,
    TreeNode,
    Workspace,
)


class _Row(msgspec.Struct, gc=False):
    """The columns of `_sessions` that a `Session` is made from."""

    id: str
    project: str
    cwd: str | None
    parent_id: str | None
    root_id: str
    depth: int
    title: str | None
    status: Status
    archived: int
    created_at: str
    updated_at: str
    turns: int
    messages: int
    tool_calls: int
    tokens: int
    cost: float | None
    records: int
    log_path: str
    model: str | None
    damaged: int
    edge: str | None
    tenant_id: str | None
    thread_id: str | None
    details: str | None
    turn_gen: int
    agent: str | None
    branch: str | None
    estimated_cost: float | None
    unpriced_tokens: int
    turns_without_usage: int
    covered_tokens: int
    metadata: str


class RefHolder(NamedTuple):
    """A session whose log names the reference that has this key."""

    key: str
    session_id: str
    tenant_id: str | None
    tenant_is_named: bool


_COLUMNS = ", ".join(f"s.{name}" for name in _Row.__struct_fields__)
_ATTACHED = "s.shown AND NOT s.is_top"
_REMEMBERED_UP_TO = 512
_TOLD_BY_LEASE = ("active", "interrupted")


class _Details(msgspec.Struct, gc=False):
    """The fields of a `Session` that most sessions leave at their defaults, in its order."""

    tenant: str | None = None
    thread: str | None = None
    tags: tuple[str, ...] = ()
    refs: tuple[StoredRef, ...] = ()
    actor: Actor | None = None
    previous_actors: tuple[Actor, ...] = ()
    owner_version: int = 0
    workspace: Workspace | None = None
    summary: Summary | None = None
    forked_from: Attribution | None = None
    bundle: str | None = None


_Fields = tuple[Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any]
_decode_details = msgspec.json.Decoder(_Details).decode
_decode_edge = msgspec.json.Decoder(Edge).decode


def is_interrupted(home: str, log_path: str, turn_gen: int) -> bool:
    return lease.live_fence(f"{home}/{log_path}") != turn_gen


def _session(home: str, columns: Sequence[Any]) -> Session:
    row = _Row(*columns)
    interrupted = row.status == "active" and is_interrupted(home, row.log_path, row.turn_gen)
    return Session(  # by position, since keywords would double the time of a page
        row.id,
        row.project,
        row.cwd,
        row.parent_id,
        row.root_id,
        row.depth,
        row.title,
        "interrupted" if interrupted else row.status,
        bool(row.archived),
        row.created_at,
        row.updated_at,
        row.turns,
        row.messages,
        row.tool_calls,
        row.tokens,
        row.cost,
        row.records,
        row.log_path,
        row.model,
        bool(row.damaged),
        _decode_edge(row.edge) if row.edge else None,
        *_details(row.details, row.tenant_id, row.thread_id),
        row.agent,
        row.branch,
        row.estimated_cost,
        row.unpriced_tokens,
        row.turns_without_usage,
        row.covered_tokens,
        {} if row.metadata == "{}" else values.loads(row.metadata),
    )


def _details(stored: str | None, tenant_id: str | None, thread_id: str | None) -> _Fields:
    if stored and (len(stored) > _REMEMBERED_UP_TO or '"workspace"' in stored):
        return _read_details(stored, tenant_id, thread_id)  # a workspace has a dict of its own
    return _remembered_details(stored, tenant_id, thread_id)


def _read_details(stored: str | None, tenant_id: str | None, thread_id: str | None) -> _Fields:
    details = _decode_details(stored or "{}")
    tenant, thread, tags, refs, *rest = msgspec.structs.astuple(details)
    named = tenant or tenant_id, thread or thread_id, tags, tuple(map(StoredRef.public, refs))
    return cast(_Fields, (*named, *rest))


# A service asks for much the same page again and again.
_remembered_details = lru_cache(maxsize=4096)(_read_details)


def page(
    db: apsw.Connection, home: str, wanted: Filter, limit: int | None, after: tuple[str, str] | None
) -> list[Session]:
    where = Where(db, wanted)
    if after:
        where.add("(s.updated_at, s.id) < (?, ?)", *after)
    # With a LIMIT, SQLite takes only so many from each of several projects or threads to sort.
    most = -1 if limit is None or wanted.status in _TOLD_BY_LEASE else limit
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM {where.table} WHERE {where}
            ORDER BY s.updated_at DESC, s.id DESC LIMIT ?""",
        [*where.parameters, most],
    )
    found: Iterator[Session] = map(partial(_session, home), rows)
    if wanted.status:
        found = (session for session in found if session.status == wanted.status)
    try:
        return list(islice(found, limit))
    finally:
        rows.close(True)


def matching(db: apsw.Connection, home: str, wanted: Filter) -> Where:
    """A filter's conditions, with the leases asked which open turns are still running."""
    where = Where(db, wanted)
    if wanted.status in _TOLD_BY_LEASE:
        ids = [session.id for session in page(db, home, wanted, None, None)]
        where.add("s.id IN (SELECT value FROM json_each(?))", values.dumps(ids).decode())
    return where


def get(db: apsw.Connection, home: str, session_id: str) -> Session | None:
    row = db.execute(
        f"SELECT {_COLUMNS} FROM _sessions s WHERE id = ? AND shown", (session_id,)
    ).fetchone()
    return _session(home, row) if row else None


def children(
    db: apsw.Connection, home: str, session_id: str, tenant_id: str | None
) -> list[Session]:
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM _sessions s
            WHERE parent_id = ?1 AND {_ATTACHED} AND (?2 IS NULL OR tenant_id = ?2)
            ORDER BY spawned_at, spawn_seq, id""",
        (session_id, tenant_id),
    )
    return [_session(home, row) for row in rows]


def ancestry(
    db: apsw.Connection, home: str, session_id: str, tenant_id: str | None
) -> list[Session]:
    rows = db.execute(
        f"""WITH RECURSIVE line (file, parent) AS (
                SELECT file, iif(is_top, NULL, parent_id) FROM _sessions WHERE id = ?1 AND shown
                UNION ALL
                SELECT s.file, iif(s.is_top, NULL, s.parent_id)
                FROM line CROSS JOIN _sessions s INDEXED BY _sessions_by_id ON s.id = line.parent
                WHERE s.shown AND (?2 IS NULL OR +s.tenant_id = ?2)
            )
            SELECT {_COLUMNS} FROM line CROSS JOIN _sessions s USING (file)""",
        (session_id, tenant_id),
    )
    return [_session(home, row) for row in rows][::-1]


def in_thread(db: apsw.Connection, home: str, slug: str, thread_id: str) -> list[Session]:
    rows = db.execute(
        f"""SELECT {_COLUMNS} FROM _sessions s INDEXED BY _sessions_by_project_thread
            WHERE thread_id = ? AND project = ? AND shown ORDER BY created_at, id""",
        (thread_id, slug),
    )
    return [_session(home, row) for row in rows]


class _Totals(NamedTuple):
    tokens: int
    cost: float | None
    estimated_cost: float | None
    unpriced_tokens: int
    turns_without_usage: int = 0


def tree(db: apsw.Connection, home: str, top: Session, tenant_id: str | None) -> list[TreeNode]:
    """Parents before their children, so that nothing needs to recurse."""
    order = list(_descend(db, home, top, tenant_id))
    below: dict[str | None, list[_Totals]] = {}
    nodes = []
    for s, level in reversed(order):
        own = _Totals(s.tokens, s.cost, s.estimated_cost, s.unpriced_tokens, s.turns_without_usage)
        parts = [own, *below.pop(s.id, ()), *_lost_children(db, s.id)]
        tokens, recorded, estimated, unpriced, lacking = zip(*parts, strict=True)
        totals = _Totals(
            sum(tokens), costs.total(recorded), costs.total(estimated), sum(unpriced), sum(lacking)
        )
        below.setdefault(s.parent_id, []).append(totals)
        nodes.append(TreeNode(s, level, *totals))
    return nodes[::-1]


def _descend(
    db: apsw.Connection, home: str, top: Session, tenant_id: str | None
) -> Iterator[tuple[Session, int]]:
    pending = [(top, 0)]
    while pending:
        session, level = pending.pop()
        yield session, level
        pending += [(c, level + 1) for c in reversed(children(db, home, session.id, tenant_id))]


_ABSENT_CHILDREN = """
    FROM _sessions s CROSS JOIN _facts f ON f.file = s.file AND f.kind = 'edge'
    WHERE s.id = ? AND s.shown AND f.data ->> 'removed' IS NOT 1
      AND NOT EXISTS (SELECT 1 FROM _sessions child WHERE child.id = f.key)
"""


def _lost_children(db: apsw.Connection, session_id: str) -> list[_Totals]:
    """What children whose logs are gone had used, as their parent recorded it."""
    rows: Any = db.execute(
        f"""SELECT f.data ->> 'tokens', f.data ->> 'cost', f.data ->> 'unpriced' {_ABSENT_CHILDREN}
            AND f.data ->> 'tokens' IS NOT NULL""",
        (session_id,),
    )
    return [_Totals(tokens, cost, cost, unpriced) for tokens, cost, unpriced in rows]


def absent_children(db: apsw.Connection, session_id: str) -> list[str]:
    return [key for (key,) in db.execute(f"SELECT f.key {_ABSENT_CHILDREN}", (session_id,))]


def files_of(db: apsw.Connection, session_id: str) -> list[str]:
    """Every file that is named for a session, the one that is shown first."""
    rows = db.execute(
        """SELECT path FROM _files LEFT JOIN _sessions s USING (file) WHERE session_id = ?
           ORDER BY s.shown IS NOT 1, path""",
        (session_id,),
    )
    return [path for (path,) in rows]


def claimed_parent(db: apsw.Connection, session_id: str) -> str | None:
    row = db.execute("SELECT claimed_parent FROM _sessions WHERE id = ?", (session_id,)).fetchone()
    return row[0] if row else None


def claiming_children(db: apsw.Connection, session_id: str) -> list[str]:
    rows = db.execute("SELECT id FROM _sessions WHERE claimed_parent = ?", (session_id,))
    return [child_id for (child_id,) in rows]


def ids_like(db: apsw.Connection, part: str, tenant_id: str | None) -> list[str]:
    """A few of the ids that start or end with `part`. The owner's include unreadable logs."""
    column, among = "session_id", "_files WHERE"
    if tenant_id:
        column, among = "id", "_sessions WHERE tenant_id = :tenant AND"
    # Spelled as in the schema, or its indexes are not used.
    end = "substr({0}, -1) || substr({0}, -2, 1) || substr({0}, -3, 1) || substr({0}, -4, 1)"
    rows = db.execute(
        f"""SELECT DISTINCT * FROM (
                SELECT {column} FROM {among} {column} BETWEEN :part AND :part || 'g'
                UNION ALL
                SELECT {column} FROM {among} {end.format(column)} BETWEEN :end AND :end || 'g'
                    AND substr({column}, -length(:part)) = :part
            ) LIMIT 6""",
        {"part": part, "end": part[::-1][:4], "tenant": tenant_id},
    )
    return sorted(session_id for (session_id,) in rows)


def imported_like(db: apsw.Connection, start: str, tenant_id: str | None) -> list[str]:
    """A few of the sessions whose original ids start so.

    A sub-agent's id may be its parent's, a slash and more, and then fits only up to that slash.
    """
    ranges = [refs.key_range(name, "session", values.scrub(start)) for name in PROGRAMS]
    rows = db.executemany(
        f"""SELECT s.id FROM _facts f CROSS JOIN _sessions s USING (file)
            WHERE f.kind = 'ref' AND f.key BETWEEN :low AND :high AND s.shown
              AND NOT instr(substr(f.key, length(:low) + 1), '/')
              {"AND f.tenant_id = :tenant" if tenant_id else ""} LIMIT 6""",
        [{"low": low, "high": high, "tenant": tenant_id} for low, high in ranges],
    )
    return sorted({session_id for (session_id,) in rows})[:6]


def named(db: apsw.Connection, name: str, tenant_id: str | None) -> list[str]:
    """A few of the sessions that a reference of any protocol calls so, whole or in its last part.

    It steps from one protocol to the next, and scans only the names that have parts.
    """
    mine, found, after = "AND f.tenant_id = :tenant" if tenant_id else "", set[str](), ""
    given = {"tenant": tenant_id, "end": refs.key_end(name)}
    following = f"SELECT min(key) FROM _facts f WHERE kind = 'ref' AND key > :after {mine}"
    while key := db.execute(following, given | {"after": after}).get:
        protocol = values.loads(key)[0]
        whole = refs.key(StoredRef(protocol, name, "session"))
        holders = reversed(ref_holders(db, whole, whole, tenant_id))
        found.update({one.tenant_id: one.session_id for one in holders}.values())
        low, high = refs.key_range(protocol, "session", '["')
        rows = db.execute(
            f"""SELECT s.id FROM _facts f CROSS JOIN _sessions s USING (file)
                WHERE f.kind = 'ref' AND f.key BETWEEN :low AND :high AND s.shown {mine}
                  AND substr(f.key, -length(:end)) = :end LIMIT 6""",
            given | {"low": low, "high": high},
        )
        found.update(session_id for (session_id,) in rows)
        after = max(key, refs.last_key(protocol))
    return sorted(found)[:6]


def ref_holders(
    db: apsw.Connection, low: str, high: str, tenant_id: str | None = None
) -> list[RefHolder]:
    """The holders of the keys from `low` to `high`; of each key, the earliest first."""
    rows = db.execute(
        f"""SELECT f.key, s.id, s.tenant_id, s.details ->> 'tenant' IS NOT NULL
            FROM _facts f CROSS JOIN _sessions s USING (file)
            WHERE f.kind = 'ref' AND f.key BETWEEN :low AND :high AND s.shown
              {"AND f.tenant_id = :tenant" if tenant_id else ""}
            ORDER BY f.key, f.data ->> 'at', s.id""",
        {"low": values.scrub(low), "high": values.scrub(high), "tenant": tenant_id},
    )
    return [RefHolder(*row) for row in rows]
