"""A session's turns, with what each cost."""

from typing import Any

import apsw

from namzu_store import values
from namzu_store.format import costs
from namzu_store.model import TurnInfo


def between(
    db: apsw.Connection, session_id: str, low: int, high: int, limit: int | None, *, last: bool
) -> list[TurnInfo]:
    """The first or `last` of those that start strictly between two lines, oldest first."""
    file = db.execute("SELECT file FROM _sessions WHERE id = ? AND shown", (session_id,)).get
    rows: list[Any] = db.execute(
        f"""SELECT number, seq, lacks_usage, inherited,
                   id, status, model, started_at, ended_at, tokens, cost
            FROM _turns INDEXED BY _turns_by_line WHERE file = ? AND seq > ? AND seq < ?
            ORDER BY seq {"DESC" if last else "ASC"} LIMIT ?""",
        (file, low, high, limit or -1),
    ).fetchall()
    rows.sort()
    sums: Any = db.execute(
        """SELECT turn, total(cost) + total(listed) / 1e9, total(unpriced), total(covered),
                  json_group_array(DISTINCT model) FILTER (WHERE tokens AND model IS NOT NULL)
           FROM _priced WHERE file = ? AND turn BETWEEN ? AND ? GROUP BY turn""",
        (file, rows[0][0], rows[-1][0]) if rows else (file, 1, 0),
    )
    priced = {number: rest for number, *rest in sums}
    found = []
    for number, seq, lacks_usage, inherited, *columns in rows:
        dollars, unpriced, covered, models = priced.get(number, (0.0, 0, 0, "[]"))
        columns += costs.known(dollars, unpriced or lacks_usage), int(unpriced)
        columns += bool(lacks_usage), bool(inherited), number, seq
        columns += tuple(sorted(values.loads(models))), int(covered)
        found.append(TurnInfo(*columns))
    return found
