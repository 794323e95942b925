"""Queries about what is not a session: projects, notes, decisions and problems."""

from typing import Any

import apsw

from namzu_store import values
from namzu_store.model import Actor, Decision, Problem, Project


def problems(db: apsw.Connection) -> list[Problem]:
    rows = db.execute("SELECT * FROM problems ORDER BY log_path, seq, kind")
    return [Problem(*row) for row in rows]


def damaged_signature(db: apsw.Connection, path: str) -> int | None:
    """The signature that a log had when it was found damaged, if it was."""
    query = "SELECT signature FROM _files JOIN _sessions USING (file) WHERE path = ? AND damaged"
    signature: int | None = db.execute(query, (path,)).get
    return signature


def session_count(db: apsw.Connection) -> int:
    count: int = db.execute(
        "SELECT (SELECT count(*) FROM _sessions) - count(*) FROM _sessions WHERE NOT shown"
    ).get
    return count


def projects(db: apsw.Connection, tenant_id: str | None) -> list[Project]:
    own = "WHERE slug IN (SELECT slug FROM _projects WHERE tenant_id = :tenant)"
    rows = db.execute(
        f"""SELECT slug, cwd, name, tenant, max_depth, max_width, max_intervention_depth
            FROM projects {own if tenant_id else ""} ORDER BY slug""",
        {"tenant": tenant_id},
    )
    return [Project(*row) for row in rows]


def projects_with_note(db: apsw.Connection, note_id: str) -> list[str]:
    rows = db.execute("SELECT project FROM notes WHERE id = ? ORDER BY project", (note_id,))
    return [slug for (slug,) in rows]


def pending_decisions(db: apsw.Connection, tenant_id: str | None) -> list[Decision]:
    rows = db.execute(
        f"""SELECT f.key, s.id, f.data
            FROM _facts f INDEXED BY _decisions CROSS JOIN _sessions s USING (file)
            WHERE f.kind = 'decision' AND json_extract(f.data, '$.status') = 'pending'
              AND s.status = 'awaiting_hitl' AND s.shown
              {"AND f.tenant_id = :tenant" if tenant_id else ""}
            ORDER BY f.data ->> 'requested_at', s.id, f.key""",
        {"tenant": tenant_id},
    )
    return [decision(key, session_id, values.loads(data)) for key, session_id, data in rows]


def decision(key: str, session_id: str, data: dict[str, Any]) -> Decision:
    answer, who = data.get("decision"), data.get("resolved_by")
    return Decision(
        key,
        session_id,
        data.get("turn_id"),
        data["request"],
        data["requested_at"],
        data.get("deadline_at"),
        data["status"],
        answer and values.loads(answer),
        Actor(**who) if who else None,
        data.get("resolved_at"),
    )


def thread_ids(db: apsw.Connection, name: str) -> list[str]:
    """One for each tenant that has a thread of this name."""
    # A thread is in the log of each project that uses it, so leap from one id to the next.
    following = """SELECT min(key) FROM _facts INDEXED BY _threads
                   WHERE kind = 'thread' AND json_extract(data, '$.name') = ? AND key > ?"""
    found = [""]
    while key := db.execute(following, (name, found[-1])).get:
        found.append(key)
    return found[1:]
