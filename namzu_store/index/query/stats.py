"""Totals by day, project, model or tool."""

import apsw
import msgspec

from namzu_store.format import costs
from namzu_store.index.query import listing
from namzu_store.index.query.filters import Filter, Where
from namzu_store.model import StatsRow

_KEYS = {"day": "substr(t.started_at, 1, 10)", "project": "s.project", "model": "t.model"}
GROUPS = (*_KEYS, "tool")


def totals(db: apsw.Connection, home: str, by: str, wanted: Filter) -> list[StatsRow]:
    """Time and model pick turns here, not whole sessions."""
    where = listing.matching(db, home, msgspec.structs.replace(wanted, until=None))
    for condition, given in (
        ("t.started_at >= ?", wanted.since),
        ("t.started_at < ?", wanted.until),
        ("t.model = ?", wanted.model),
    ):
        if given is not None:
            where.add(condition, given)
    # For all of a home, reading the table in its own order is faster than through an index.
    table = where.table if where.is_narrow or wanted.since else "_sessions s NOT INDEXED"
    return _by_tool(db, table, where) if by == "tool" else _by_turn(db, by, table, where)


def _by_turn(db: apsw.Connection, by: str, table: str, where: Where) -> list[StatsRow]:
    rows = db.execute(
        f"""SELECT {_KEYS[by]} AS key, count(*), sum(t.tokens) AS tokens,
                   total(t.cost), round(total(t.cost), 8), count(*) - count(t.cost),
                   sum(t.tool_calls), sum(t.tool_errors)
            FROM {table} CROSS JOIN _turns t USING (file) WHERE {where}
            GROUP BY key ORDER BY {"key" if by == "day" else "tokens DESC, key"}""",
        where.parameters,
    )
    found = []
    for key, turns, tokens, dollars, rounded, unpriced, tool_calls, tool_errors in rows:
        cost = None if costs.is_unknown(dollars, unpriced) else rounded
        found.append(StatsRow(key, turns, tokens, cost, tool_calls, tool_errors))
    return found


def _by_tool(db: apsw.Connection, table: str, where: Where) -> list[StatsRow]:
    rows = db.execute(
        f"""SELECT c.name, count(DISTINCT c.file << 32 | c.turn), NULL, NULL, count(*) AS calls,
                   coalesce(sum(c.is_error), 0)
            FROM {table} CROSS JOIN _calls c USING (file)
            LEFT JOIN _turns t ON t.file = c.file AND t.number = c.turn WHERE {where}
            GROUP BY c.name ORDER BY calls DESC, c.name""",
        where.parameters,
    )
    return [StatsRow(*row) for row in rows]
