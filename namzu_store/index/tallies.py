"""Sums of a log's turns and calls by quarter of an hour, model and branch.

Each thing counts at its own time: a turn when it starts, a tool's error when that comes. So what
is appended to a log never changes the past. A fork's inherited turns do not count.
"""

from collections.abc import Mapping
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

_ADD_TO_SESSION = """
    UPDATE _sessions SET (listed, unpriced_tokens, covered_tokens) = (
        SELECT _sessions.listed + :sign * total(t.listed),
               unpriced_tokens + :sign * total(unpriced), covered_tokens + :sign * total(covered)
        FROM _tallies t WHERE t.file = :file AND quarter >= :quarter
    ) WHERE file = :file
"""


def renew(db: apsw.Connection, since: Mapping[int, int], *, afresh: bool = False) -> None:
    """Count each of these files again, from its time on."""
    quarters = ((file, at // QUARTER) for file, at in sorted(since.items()))
    spans: list[dict[str, Any]] = [
        {"file": file, "quarter": quarter, "since": quarter * QUARTER, "until": END_OF_TIME}
        for file, quarter in quarters
    ]
    if not afresh:
        db.executemany(_ADD_TO_SESSION, (span | {"sign": -1} for span in spans))
        db.executemany("DELETE FROM _tallies WHERE file = :file AND quarter >= :quarter", spans)
    db.executemany(f"INSERT INTO _tallies {COUNT}", spans)
    db.executemany(_ADD_TO_SESSION, (span | {"sign": 1} for span in spans))
