"""Settles what one log cannot say alone: which copy is shown, its parent, root and depth.

The result depends only on the logs, never on the order in which they were read.
"""

from typing import Any, NamedTuple

import apsw
import msgspec

from namzu_store import values
from namzu_store.format import lineage
from namzu_store.index.build.rows import ProblemRow
from namzu_store.log import copies

_decode_claim = msgspec.json.Decoder(lineage.Claim).decode


class _Copy(NamedTuple):
    file: int
    path: str
    cold: bool
    records: int
    claim: str | None
    turns: int
    outcome: str | None
    shown: bool
    parent_id: str | None


def settle(db: apsw.Connection, touched: set[str], replaced: set[str]) -> None:
    """`touched` sessions grew or had their edge changed; `replaced` ones came, went or changed."""
    moved = set(replaced)
    for session_id in touched | replaced:
        if _attach(db, session_id):
            moved.add(session_id)
    if not moved:
        return
    children = {
        child_id
        for (child_id,) in db.executemany(
            "SELECT id FROM _sessions WHERE claimed_parent = ?", [(key,) for key in moved]
        )
    }
    for child_id in children - touched - replaced:
        _attach(db, child_id)
    _Positions(db).update(moved | children)


def unsettled(db: apsw.Connection) -> set[str]:
    """The sessions that need settling in an index where all are new."""
    found = db.execute(
        """SELECT id FROM _sessions WHERE claimed_parent IS NOT NULL
           UNION ALL SELECT id FROM _sessions GROUP BY id HAVING count(*) > 1"""
    )
    return {session_id for (session_id,) in found}


def _copies(db: apsw.Connection, session_id: str) -> list[_Copy]:
    """The one to show comes first."""
    found = db.execute(
        """SELECT file, log_path, status = 'archived', records, claim, turns,
                  coalesce(details ->> '$.summary.outcome', details ->> 'ended'), shown, parent_id
           FROM _sessions WHERE id = ?""",
        (session_id,),
    )
    return sorted(
        map(_Copy._make, found),
        key=lambda copy: copies.rank(cold=copy.cold, records=copy.records, path=copy.path),
    )


def _attach(db: apsw.Connection, session_id: str) -> bool:
    """Returns whether the session's position in a tree may have changed."""
    found = _copies(db, session_id)
    if not found:
        return False
    chosen, *others = found
    if chosen.shown and not (others or chosen.claim or chosen.parent_id):  # a root, as before
        return False
    _hide_duplicates(db, chosen, others)
    claim = _decode_claim(chosen.claim) if chosen.claim else None
    parents = _copies(db, claim.edge.parent_id) if claim else []
    patch: dict[str, Any] | None = None
    if parents:
        data = db.execute(
            "SELECT data FROM _facts WHERE (file, kind, key) = (?, 'edge', ?)",
            (parents[0].file, session_id),
        ).get
        patch = values.loads(data) if data else None
    shown, edge = lineage.attachment(claim, bool(parents), patch)
    if edge:
        status = lineage.edge_status(
            edge.status, cold=chosen.cold, outcome=chosen.outcome, turns=chosen.turns
        )
        edge = msgspec.structs.replace(edge, status=status)
    parent_id = edge.parent_id if edge else None
    db.execute(
        """UPDATE _sessions SET shown = ?, parent_id = ?, spawned_at = ?, spawn_seq = ?, edge = ?
           WHERE file = ?""",
        (
            shown,
            parent_id,
            edge.spawned_at if edge else None,
            patch.get("spawn_seq") if edge and patch else None,
            values.dumps(edge).decode() if edge else None,
            chosen.file,
        ),
    )
    return bool(others) or (shown, parent_id) != (chosen.shown, chosen.parent_id)


def _hide_duplicates(db: apsw.Connection, chosen: _Copy, others: list[_Copy]) -> None:
    db.execute("DELETE FROM _problems WHERE file = ? AND kind = 'duplicate'", (chosen.file,))
    for copy in others:
        db.execute("UPDATE _sessions SET shown = 0 WHERE file = ?", (copy.file,))
        db.execute(
            "DELETE FROM _problems WHERE file = ? AND kind IN ('duplicate', 'cycle')", (copy.file,)
        )
        if copy.cold == chosen.cold:
            detail = f"the same session is in {chosen.path}, which is the one shown"
            _add_problem(db, ProblemRow(copy.file, "duplicate", None, detail))


def _add_problem(db: apsw.Connection, problem: ProblemRow) -> None:
    db.execute(f"INSERT {ProblemRow.into()}", msgspec.structs.astuple(problem))


class _Node(NamedTuple):
    file: int
    parent_id: str | None
    claim: str | None


class _Position(NamedTuple):
    is_top: bool
    root_id: str
    depth: int
    in_cycle: bool = False


class _Positions:
    """Gives sessions and all below them a root and a depth, visiting each once."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._known: dict[str, _Position] = {}

    def update(self, session_ids: set[str]) -> None:
        db, pending, done = self._db, list(session_ids), set(session_ids)
        while pending:
            session_id = pending.pop()
            if node := self._node(session_id):
                self._store(node.file, self._position_of(session_id, node))
            children = db.execute(
                "SELECT id FROM _sessions WHERE parent_id = ? AND shown", (session_id,)
            )
            new = {child_id for (child_id,) in children} - done
            done |= new
            pending += new

    def _node(self, session_id: str) -> _Node | None:
        row = self._db.execute(
            "SELECT file, parent_id, claim FROM _sessions WHERE id = ? AND shown", (session_id,)
        ).fetchone()
        return _Node(*row) if row else None

    def _position_of(self, session_id: str, start: _Node) -> _Position:
        known, current, node = self._known, session_id, start
        climbed: dict[str, None] = {}
        while current not in known:
            if current in climbed:
                # Logs that name each other as parent: the lowest id counts as their root.
                path = list(climbed)
                head = min(path[path.index(current) :])
                known[head] = _Position(True, head, 0, in_cycle=True)
                return self._position_of(session_id, start)
            parent_id = node.parent_id
            if parent_id and (parent := self._node(parent_id)):
                climbed[current] = None
                current, node = parent_id, parent
            elif parent_id and node.claim:
                claim = _decode_claim(node.claim)
                known[current] = _Position(True, claim.root_id or parent_id, claim.depth)
            else:
                known[current] = _Position(True, current, 0)
        position = known[current]
        for below in reversed(climbed):
            position = known[below] = _Position(False, position.root_id, position.depth + 1)
        return position

    def _store(self, file: int, position: _Position) -> None:
        db = self._db
        db.execute(
            """UPDATE _sessions SET is_top = ?1, root_id = ?2, depth = ?3
               WHERE file = ?4 AND (is_top, root_id, depth) != (?1, ?2, ?3)""",
            (position.is_top, position.root_id, position.depth, file),
        )
        db.execute("DELETE FROM _problems WHERE file = ? AND kind = 'cycle'", (file,))
        if position.in_cycle:
            detail = "the session is its own ancestor; it is listed as a root"
            _add_problem(db, ProblemRow(file, "cycle", None, detail))
