"""Queries about what is not a session: projects, notes, decisions and problems."""

from typing import Any

import apsw

from namzu_store.format import values
from namzu_store.model import Decision, Problem, Project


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
    rows = db.execute(
        """SELECT slug, cwd, name, tenant, max_depth, max_width, max_intervention_depth
           FROM projects WHERE ?1 IS NULL OR tenant_id = ?1 ORDER BY slug""",
        (tenant_id,),
    )
    return [Project(*row) for row in rows]


def projects_with_note(db: apsw.Connection, note_id: str) -> list[str]:
    rows = db.execute("SELECT project FROM notes WHERE id = ? ORDER BY project", (note_id,))
    return [slug for (slug,) in rows]


def pending_decisions(db: apsw.Connection, tenant_id: str | None) -> list[Decision]:
    rows = db.execute(
        """SELECT f.key, s.id, f.data
           FROM _sessions s INDEXED BY _sessions_by_status
           CROSS JOIN _facts f ON f.file = s.file AND f.kind = 'decision'
           WHERE s.status = 'awaiting_hitl' AND s.shown AND f.data ->> 'status' = 'pending'
             AND (?1 IS NULL OR s.tenant_id = ?1)
           ORDER BY f.data ->> 'requested_at', s.id, f.key""",
        (tenant_id,),
    )
    return [decision(key, session_id, values.loads(data)) for key, session_id, data in rows]


def decision(key: str, session_id: str, data: dict[str, Any]) -> Decision:
    turn_id, deadline = data.get("turn_id"), data.get("deadline_at")
    return Decision(key, session_id, turn_id, data["request"], data["requested_at"], deadline)


def thread_ids(db: apsw.Connection, name: str) -> list[str]:
    """One for each tenant that has a thread of this name."""
    rows = db.execute(
        """SELECT DISTINCT key FROM _facts INDEXED BY _threads
           WHERE kind = 'thread' AND json_extract(data, '$.name') = ?""",
        (name,),
    )
    return [key for (key,) in rows]
