"""Sums of a log's turns and calls by quarter of an hour, model and branch.

Each thing counts at its own time: a turn when it starts, a tool's error when that comes. So what
is appended to a log never changes the past. A fork's inherited turns do not count.
"""

from collections.abc import Iterable
from typing import Any

import apsw

QUARTER = 15 * 60 * 1000
END_OF_TIME = 2**62
SUMS = (
    "turns", "turns_without_usage", "tool_calls", "tool_errors", "prompt", "completion", "cached",
    "written", "tokens", "cost", "unrecorded", "listed", "unpriced", "covered",
)  # fmt: skip


def _arm(at: str, model: str, source: str, **given: str) -> str:
    columns = ", ".join(f"{given.get(name, 0)} AS {name}" for name in SUMS)
    return f"""SELECT {at} AS at, {model} AS model, t.branch, {columns}
               FROM {source} AND {at} >= :since AND {at} < :until"""


def _tool_arm(at: str, index: str, **given: str) -> str:
    source = f"""_calls c {index} LEFT JOIN _turns t ON t.file = c.file AND t.number = c.turn
                 WHERE c.file = :file AND t.inherited IS NOT 1"""
    return _arm(at, "coalesce(c.model, t.first_called, t.model)", source, **given)


_ARMS = (
    _arm(
        "t.at",
        "coalesce(t.first_called, t.model)",
        "_turns t INDEXED BY _turns_by_time WHERE t.file = :file AND NOT t.inherited",
        turns="1",
        turns_without_usage="t.lacks_usage",
        unrecorded="t.lacks_usage AND t.cost IS NULL",
    ),
    _tool_arm("c.at", "", tool_calls="1"),
    _tool_arm("c.failed_at", "INDEXED BY _calls_failed", tool_errors="1"),
    _arm(
        "u.at",
        "u.model",
        """_priced u LEFT JOIN _turns t ON t.file = u.file AND t.number = u.turn
           WHERE u.file = :file""",
        **{name: f"u.{name}" for name in SUMS[SUMS.index("prompt") :]},
    ),
)
COUNT = f"""
    SELECT :file AS file, at / {QUARTER} AS quarter, coalesce(model, '') AS model,
           coalesce(branch, '') AS branch, {", ".join(f"total({name}) AS {name}" for name in SUMS)}
    FROM ({" UNION ALL ".join(_ARMS)}) GROUP BY 2, 3, 4
"""
"""Rows as `_tallies` has them, for the log `:file` from the time `:since` until `:until`."""

_IS_EMPTY = " AND ".join(f"abs({name}) < 1e-12" for name in SUMS)  # dollars leave a residue
_DELETE = "DELETE FROM _tallies WHERE file = :file"
_INSERT = f"INSERT INTO _tallies SELECT * FROM ({COUNT}) WHERE NOT ({_IS_EMPTY})"
_ADD = f"""
    INSERT INTO _tallies VALUES ({", ".join("?" * (4 + len(SUMS)))}) ON CONFLICT DO UPDATE
    SET {", ".join(f"{name} = {name} + excluded.{name}" for name in SUMS)}
"""
_DROP_IF_EMPTY = f"""
    DELETE FROM _tallies WHERE (file, quarter, model, branch) = (?, ?, ?, ?) AND {_IS_EMPTY}
"""
_ADD_TO_SESSION = """
    UPDATE _sessions SET listed = listed + ?2, unpriced_tokens = unpriced_tokens + ?3,
                         covered_tokens = covered_tokens + ?4 WHERE file = ?1
"""
_SET_SESSION = """
    UPDATE _sessions SET (listed, unpriced_tokens, covered_tokens) = (
        SELECT total(t.listed), total(unpriced), total(covered) FROM _tallies t WHERE t.file = :file
    ) WHERE file = :file
"""


def shift(db: apsw.Connection, spans: Iterable[tuple[int, int, int]], sign: int) -> None:
    """Add to the tallies what each (file, since, until) has now, or with -1 take it off.

    Rows that are about to change are taken off before and added after, so that the work follows
    the change, however busy its quarter of an hour was.
    """
    given = [{"file": file, "since": since, "until": until} for file, since, until in spans]
    found: list[Any] = db.executemany(COUNT, given).fetchall() if given else []
    if not found:
        return
    rows = [(*row[:4], *(sign * part for part in row[4:])) for row in found]
    db.executemany(_ADD, rows)
    db.executemany(_DROP_IF_EMPTY, (row[:4] for row in rows))
    db.executemany(_ADD_TO_SESSION, ((row[0], *row[-3:]) for row in rows if any(row[-3:])))


def renew(db: apsw.Connection, files: Iterable[int]) -> None:
    """Count these files from nothing."""
    if spans := [{"file": file, "since": 0, "until": END_OF_TIME} for file in sorted(files)]:
        for statement in (_DELETE, _INSERT, _SET_SESSION):
            db.executemany(statement, spans)
