"""Queries that return sessions."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import apsw

from namzu_store import values
from namzu_store.dialects.sources import PROGRAMS
from namzu_store.format import costs, refs
from namzu_store.format.refs import StoredRef
from namzu_store.index.query.filters import Filter, Where
from namzu_store.index.query.session_rows import COLUMNS, session_of
from namzu_store.model import (
    Session,
    TreeNode,
)

_ATTACHED = "s.shown AND NOT s.is_top"
_TOLD_BY_LEASE = ("active", "interrupted")


class RefHolder(NamedTuple):
    """A session whose log names the reference that has this key."""

    key: str
    session_id: str
    tenant_id: str | None
    tenant_is_named: bool


def page(
    db: apsw.Connection, home: str, wanted: Filter, limit: int | None, after: tuple[str, str] | None
) -> list[Session]:
    where = Where(db, wanted)
    if after:
        where.add("(s.updated_at, s.id) < (?, ?)", *after)
    # With a LIMIT, SQLite takes only so many from each of several projects or threads to sort.
    most = -1 if limit is None or wanted.status in _TOLD_BY_LEASE else limit
    rows = db.execute(
        f"""SELECT {COLUMNS} FROM {where.table} WHERE {where}
            ORDER BY s.updated_at DESC, s.id DESC LIMIT ?""",
        [*where.parameters, most],
    )
    found: Iterator[Session] = map(partial(session_of, home), rows)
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
        f"SELECT {COLUMNS} FROM _sessions s WHERE id = ? AND shown", (session_id,)
    ).fetchone()
    return session_of(home, row) if row else None


def children(
    db: apsw.Connection, home: str, session_id: str, tenant_id: str | None
) -> list[Session]:
    rows = db.execute(
        f"""SELECT {COLUMNS} FROM _sessions s
            WHERE parent_id = ?1 AND {_ATTACHED} AND (?2 IS NULL OR tenant_id = ?2)
            ORDER BY spawned_at, spawn_seq, id""",
        (session_id, tenant_id),
    )
    return [session_of(home, row) for row in rows]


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
            SELECT {COLUMNS} FROM line CROSS JOIN _sessions s USING (file)""",
        (session_id, tenant_id),
    )
    return [session_of(home, row) for row in rows][::-1]


def in_thread(db: apsw.Connection, home: str, slug: str, thread_id: str) -> list[Session]:
    rows = db.execute(
        f"""SELECT {COLUMNS} FROM _sessions s INDEXED BY _sessions_by_project_thread
            WHERE thread_id = ? AND project = ? AND shown ORDER BY created_at, id""",
        (thread_id, slug),
    )
    return [session_of(home, row) for row in rows]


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
