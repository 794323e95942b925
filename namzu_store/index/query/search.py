"""Ranked search through the full-text table.

A score depends on its passage alone. FTS5's own bm25 uses counts over the whole table, which
would let other tenants' text, and the history of the index, change an answer.

Scoring every match of a very common word would take too long. Such a search has a horizon, a time:
it ranks the titles and prompts of any age, and the sessions active since then. The other matches
follow on later pages.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import apsw

from namzu_store.index import passages, words
from namzu_store.index.query import hits, listing, snippets, syntax
from namzu_store.index.query.filters import Filter, Where
from namzu_store.log.reader import LogFile
from namzu_store.model import Hit
from namzu_store.values import dumps

RANK_ALL_UP_TO = 10_000
_ENOUGH_CANDIDATES = 1000
_FIRST_WINDOW = 64
_STEPS_A_SEEK = 16
_POINTS = 10_000  # to a score of 1: whole numbers make a cursor's place exact

# BM25's term-frequency part, with a typical length of 400 characters, weighted by kind.
_SCORE = f"""CAST({_POINTS} *
    CASE p.kind WHEN {passages.TITLE} THEN 3.0 WHEN {passages.PROMPT} THEN 1.5
                WHEN {passages.ANSWER} THEN 1.25 WHEN {passages.REPLACEMENT} THEN 1.25 ELSE 1.0 END
    * m.count * 2.2 / (m.count + 0.3 + 0.9 * p.length / 400.0)
AS INTEGER)"""
_MATCHES = "SELECT rowid, occurrences(_words) FROM _words WHERE _words MATCH ?"
_LISTED = "SELECT value ->> 0, value ->> 1 FROM json_each(?)"

Matches = list[tuple[int, int]]
"""The (row of `_words`, occurrences) of each."""


class _Position(NamedTuple):
    """A hit's place. It goes by when its session began, which no later write changes."""

    horizon: str
    """Empty if there is none."""
    within_horizon: bool
    points: hits.Natural
    created_at: str
    session_id: str
    offset: hits.Natural

    def follows(self, other: "_Position") -> bool:
        return (*self[:-1], -self.offset) < (*other[:-1], -other.offset)


class _Ranked(NamedTuple):
    position: _Position
    file: int
    kind: int


def find(db: apsw.Connection, home: str, text: str, wanted: Filter, page: hits.Page) -> list[Hit]:
    after = None if page.after is None else hits.position_of(page.after, _Position)
    query = syntax.parse(text)
    if query is None:
        return []
    db.register_fts5_function("occurrences", lambda match, *_: match.inst_count)
    where = listing.matching(db, home, wanted)
    found: list[Hit] = []
    counts: Counter[int] = Counter()
    with closing(_ranking(db, where, query, wanted, page, after)) as ranking:
        for ranked in ranking:
            counts[ranked.file] += 1
            if page.per_session and counts[ranked.file] > page.per_session:
                continue
            if after is None or ranked.position.follows(after):
                found += _read(db, home, query, ranked)
            if len(found) == page.limit:
                break
    return found


def _ranking(
    db: apsw.Connection,
    where: Where,
    query: syntax.Query,
    wanted: Filter,
    page: hits.Page,
    after: _Position | None,
) -> Generator[_Ranked, None, None]:
    """Every match, best first. Those beyond the horizon are scored only if they are asked for."""
    horizon = after.horizon if after else ""
    found = None
    if horizon:
        found = _among(db, _active(where, ">=", horizon), query)
    elif where.is_narrow:
        found = _among_few(db, where, query)
    if found is None and page.limit and not after and _matches_over(db, query, RANK_ALL_UP_TO):
        # Those may be other tenants' matches, which must not change what a tenant finds.
        enough = RANK_ALL_UP_TO + 1 if wanted.tenant_id else _ENOUGH_CANDIDATES
        found, horizon = _among_recent(db, where, query, enough)

    if found is None:
        yield from _sorted(db, where, _MATCHES, [query.match])
    elif not horizon:
        yield from _sorted(db, where, _LISTED, [dumps(found).decode()])
    else:
        recent = dumps([match for match in found if match[0] < passages.LEADING]).decode()
        within = f"{_LISTED} UNION ALL {_MATCHES} AND rowid >= {passages.LEADING}"
        yield from _sorted(db, where, within, [recent, query.match], horizon)
        earlier, rest = _active(where, "<", horizon), f"{_MATCHES} AND rowid < {passages.LEADING}"
        yield from _sorted(db, earlier, rest, [query.match], horizon, within_horizon=False)


def _sorted(
    db: apsw.Connection,
    where: Where,
    matches: str,
    given: list[str],
    horizon: str = "",
    *,
    within_horizon: bool = True,
) -> Iterator[_Ranked]:
    rows = db.execute(
        f"""WITH m (row, count) AS MATERIALIZED ({matches})
            SELECT {_SCORE} AS points, s.created_at, s.id, p.offset, p.file, p.kind
            FROM m CROSS JOIN _passages p ON p.id = m.row % {passages.LEADING}
            CROSS JOIN _sessions s USING (file)
            WHERE p.live AND {where}
            ORDER BY points DESC, s.created_at DESC, s.id DESC, p.offset""",
        [*given, *where.parameters],
    )
    with closing(rows):
        for *place, file, kind in rows:
            yield _Ranked(_Position(horizon, within_horizon, *place), file, kind)


def _read(db: apsw.Connection, home: str, query: syntax.Query, ranked: _Ranked) -> Iterator[Hit]:
    """Its hit, unless the log has changed."""
    position, file, kind = ranked
    columns = f"SELECT {hits.SESSION_COLUMNS} FROM _sessions s WHERE file = ?"
    session = hits.SessionRow(*db.execute(columns, (file,)).get)
    with hits.unless_changed(), LogFile(f"{home}/{session.log_path}", scrub=True) as log:
        if record := log.record_at(position.offset):
            said = passages.words_of(log.path, record)
            snippet = snippets.snippet(said, words.normalize(said), query.pattern)
            yield hits.hit(session, record, kind, snippet, position.points / _POINTS, position)


def _matches_over(db: apsw.Connection, query: syntax.Query, count: int) -> bool:
    beyond = "SELECT 1 FROM _words WHERE _words MATCH ? LIMIT 1 OFFSET ?"
    return bool(db.execute(beyond, (query.match, count)).get)


def _rows_of(where: Where) -> str:
    """SQL for the rows of `_words` that belong to some sessions."""
    return f"""SELECT {passages.ROW} FROM {where.table} CROSS JOIN _passages p USING (file)
               WHERE {where}"""


def _among_few(db: apsw.Connection, where: Where, query: syntax.Query) -> Matches | None:
    """The matches, if the filter lets through fewer passages than match in the whole home."""
    size = _FIRST_WINDOW
    while size <= RANK_ALL_UP_TO and _matches_over(db, query, size):
        if not db.execute(f"{_rows_of(where)} LIMIT 1 OFFSET {size}", where.parameters).get:
            return _among(db, where, query)
        size *= 4
    return None


def _among_recent(
    db: apsw.Connection, where: Where, query: syntax.Query, enough: int
) -> tuple[Matches, str]:
    """The matches in enough of the latest sessions, and the horizon if that leaves some out."""
    found: Matches = []
    size, rest = _FIRST_WINDOW, where
    while True:
        horizon: str | None = db.execute(
            f"""SELECT s.updated_at FROM {rest.table} WHERE {rest}
                ORDER BY s.updated_at DESC, s.id DESC LIMIT 1 OFFSET {size - 1}""",
            rest.parameters,
        ).get
        found += _among(db, _active(rest, ">=", horizon or ""), query)
        if not horizon or len(found) >= enough:
            return found, horizon or ""
        size, rest = size * 3, _active(where, "<", horizon)


def _active(where: Where, comparison: str, time: str) -> Where:
    narrowed = where.copy()
    narrowed.add(f"s.updated_at {comparison} ?", time)
    return narrowed


def _among(db: apsw.Connection, where: Where, query: syntax.Query) -> Matches:
    """The matches in some sessions, leaping over runs of other matches."""
    inside = {key for (key,) in db.execute(f"{_rows_of(where)} AND p.live", where.parameters)}
    # For a prefix, FTS5 gathers all of the matches anew at every seek.
    may_seek = not re.search(r'"\*( |$)', query.match)
    found: Matches = []
    ordered, position = sorted(inside), 0
    while position < len(ordered):
        bounds = ordered[position], ordered[-1]
        position, passed = len(ordered), 0
        rows = db.execute(f"{_MATCHES} AND rowid BETWEEN ? AND ?", (query.match, *bounds))
        with closing(rows):
            for key, count in rows:
                passed = 0 if key in inside else passed + 1
                if not passed:
                    found.append((key, count))
                elif may_seek and passed > _STEPS_A_SEEK:
                    position = bisect(ordered, key)
                    break
    return found
