"""Totals by time, by model, by tool, or by what sessions have in common."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import apsw
from msgspec.structs import replace

from namzu_store.dialects import times
from namzu_store.dialects.zones import Zone
from namzu_store.format import costs
from namzu_store.index import tallies
from namzu_store.index.query import listing
from namzu_store.index.query.filters import EACH, Filter, Where
from namzu_store.index.tallies import END_OF_TIME, QUARTER, SUMS
from namzu_store.model import StatsRow
from namzu_store.values import dumps, scrub

_PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
_KEYS = {
    "model": "nullif(t.model, '')",
    "branch": "nullif(t.branch, '')",
    "project": "s.project",
    "agent": "s.agent",
    "session": "s.id",
    "tenant": "coalesce(s.details ->> 'tenant', s.tenant_id)",
}
_DAY = 96 * QUARTER
_LAST_QUARTER = 253_400_000_000_000 // QUARTER  # a zone's offset must not lead past the year 9999


class _Selection:
    """The sessions that a filter lets through, and what it picks inside them."""

    def __init__(self, db: apsw.Connection, home: str, wanted: Filter) -> None:
        self.since = times.milliseconds(wanted.since) if wanted.since else 0
        self.until = times.milliseconds(wanted.until) if wanted.until else END_OF_TIME
        self.is_timed = bool(wanted.since or wanted.until)
        self.sessions = listing.matching(db, home, replace(wanted, since=None, until=None))
        if self.sessions.is_narrow and self.since > _DAY:  # with room for a clock that stepped back
            self.sessions.add("s.updated_at >= ?", times.from_milliseconds(self.since - _DAY))
        self._models, self._branch = wanted.models, wanted.branch

    def picking(self, model: str, branch: str) -> Where:
        """Takes the SQL for the model and the branch of what is counted."""
        where = self.sessions.copy()
        if self._models:
            where.add(f"{model} IN ({EACH})", dumps(self._models).decode())
        if self._branch is not None:
            where.add(f"{branch} = ?", scrub(self._branch))
        return where

    @property
    def tallies(self) -> str:
        if self.sessions.is_narrow:
            return f"{self.sessions.table} CROSS JOIN _tallies t USING (file)"
        if self.is_timed:
            return "_tallies t INDEXED BY _tallies_by_time CROSS JOIN _sessions s USING (file)"
        return "_sessions s NOT INDEXED CROSS JOIN _tallies t USING (file)"

    def files(self, db: apsw.Connection, since: int, until: int) -> list[int]:
        """Those with a tally that overlaps a span."""
        found = db.execute(
            f"""SELECT DISTINCT file FROM {self.tallies}
                WHERE {self.sessions} AND t.quarter BETWEEN ? AND ?""",
            [*self.sessions.parameters, since // QUARTER, (until - 1) // QUARTER],
        )
        return [file for (file,) in found]


def totals(db: apsw.Connection, home: str, by: str, wanted: Filter, zone: Zone) -> list[StatsRow]:
    selection = _Selection(db, home, wanted)
    if by == "tool":
        return _by_tool(db, selection)
    period = _period_of(by, zone) if by in _PERIODS else None
    groups: defaultdict[Any, list[Any]] = defaultdict(list)
    for row in _sums(db, selection, _KEYS.get(by, "t.quarter")):
        groups[period(row[0]) if period else row[0]].append(row)
    names = _NAMES[by](db, list(groups)) if by in _NAMES else {}
    found = [_row(key, names.get(key), rows) for key, rows in groups.items()]
    if period:
        return sorted(found, key=lambda row: row.key or "")
    return sorted(found, key=lambda row: (-(row.tokens or 0), row.key or ""))


def _period_of(by: str, zone: Zone) -> Callable[[int], str]:
    name = cache(_PERIODS[by])

    def period(quarter: int) -> str:
        seconds = min(quarter, _LAST_QUARTER) * QUARTER // 1000
        return name(zone.local(datetime.fromtimestamp(seconds, UTC)).date())

    return period


def _sums(db: apsw.Connection, selection: _Selection, key: str) -> Iterator[Any]:
    """(key, a model if it has unpriced tokens, *SUMS). A key may come several times."""
    where, since, until = selection.picking("t.model", "t.branch"), selection.since, selection.until
    columns = f"{key}, iif(t.unpriced, t.model, NULL), " + ", ".join(f"total(t.{s})" for s in SUMS)
    first, end = -(-since // QUARTER), until // QUARTER
    yield from db.execute(
        f"""SELECT {columns} FROM {selection.tallies}
            WHERE {where} AND t.quarter >= ? AND t.quarter < ? GROUP BY 1, 2""",
        [*where.parameters, first, end],
    )
    # Where a limit cuts through a quarter of an hour, that part is counted from the calls.
    edges = [(since, until)] if first > end else [(since, first * QUARTER), (end * QUARTER, until)]
    for start, stop in edges:
        if start < stop < END_OF_TIME:
            files = selection.files(db, start, stop)
            yield from db.executemany(
                f"""WITH t AS ({tallies.COUNT}) SELECT {columns}
                    FROM t CROSS JOIN _sessions s NOT INDEXED USING (file)
                    WHERE {where} GROUP BY 1, 2""",
                [(file, start, stop, *where.parameters) for file in files],
            )


def _row(key: str | None, name: str | None, parts: list[Any]) -> StatsRow:
    _, models, *columns = zip(*parts, strict=True)
    sums = dict(zip(SUMS, map(sum, columns), strict=True))
    whole = {column: int(value) for column, value in sums.items()}
    recorded, lacking = round(sums["cost"], 8), whole["unpriced"] or whole["turns_without_usage"]
    return StatsRow(
        key=key,
        turns=whole["turns"],
        tokens=whole["tokens"],
        cost=costs.known(recorded, whole["unrecorded"]),
        tool_calls=whole["tool_calls"],
        tool_errors=whole["tool_errors"],
        prompt_tokens=whole["prompt"],
        completion_tokens=whole["completion"],
        cached_tokens=whole["cached"],
        cache_write_tokens=whole["written"],
        estimated_cost=costs.known(recorded + sums["listed"] / 1e9, lacking),
        unpriced_tokens=whole["unpriced"],
        unpriced_models=tuple(sorted({model or "unknown" for model in set(models) - {None}})),
        turns_without_usage=whole["turns_without_usage"],
        name=name,
        covered_tokens=whole["covered"],
    )


def _titles(db: apsw.Connection, ids: list[str]) -> dict[str, str]:
    return dict(db.executemany("SELECT id, title FROM _sessions WHERE id = ? AND shown", zip(ids)))


def _project_names(db: apsw.Connection, slugs: list[str]) -> dict[str, str]:
    """Projects of one name are told apart by their directories, and then by their tenants."""
    rows: list[Any] = db.executemany(
        "SELECT slug, name, cwd, tenant FROM projects WHERE slug = ?", zip(slugs)
    ).fetchall()
    named, placed = Counter(row[1] for row in rows), Counter(row[1:3] for row in rows)
    names = {}
    for slug, name, cwd, tenant in rows:
        is_apart = named[name] == placed[name, cwd] or not cwd
        names[slug] = name if is_apart else f"{name} in {os.path.dirname(cwd)}"
        names[slug] += f" of {tenant}" if tenant and placed[name, cwd] > 1 else ""
    return names


_NAMES = {"session": _titles, "project": _project_names}


def _by_tool(db: apsw.Connection, selection: _Selection) -> list[StatsRow]:
    where = selection.picking("coalesce(c.model, t.first_called, t.model)", "t.branch")
    table = where.table if where.is_narrow and not selection.is_timed else "_sessions s NOT INDEXED"
    if selection.is_timed:
        files = selection.files(db, selection.since, selection.until)
        where.add(f"s.file IN ({EACH})", dumps(files).decode())
    made, failed = (f"(c.{at} >= ?1 AND c.{at} < ?2)" for at in ("at", "failed_at"))
    rows = db.execute(
        f"""SELECT c.name, count(DISTINCT iif({made}, c.file << 32 | c.turn, NULL)), NULL, NULL,
                   sum({made}) AS calls, coalesce(sum({failed}), 0)
            FROM {table} CROSS JOIN _calls c USING (file)
            LEFT JOIN _turns t ON t.file = c.file AND t.number = c.turn
            WHERE {where} AND t.inherited IS NOT 1 AND ({made} OR {failed})
            GROUP BY c.name ORDER BY calls DESC, c.name""",
        [selection.since, selection.until, *where.parameters],
    )
    return [StatsRow(*row) for row in rows]
