"""Ranked search through the full-text table.

The passages that have the terms as typed come first. Those with other forms are a second query,
which runs only if the page has room for them.

Scoring every match of a very common word would take too long. Such a query has a horizon: it ranks
the sessions active since some time, and the top tiers of titles and prompts of any age. The other
matches follow on later pages.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from heapq import heappushpop
from typing import Annotated, Any, NamedTuple, cast
from weakref import WeakSet

import apsw
import msgspec

from namzu_store.index import passages, scores
from namzu_store.index.query import hits, listing, snippets, syntax
from namzu_store.index.query.filters import EACH, Filter, Where
from namzu_store.log.reader import LogFile
from namzu_store.model import Hit
from namzu_store.values import dumps

RANK_ALL_UP_TO = 10_000
_ENOUGH_CANDIDATES = 1000
_SURELY_THE_BEST = 20
_FIRST_WINDOW = 64
_STEPS_A_SEEK = 16

_LISTED = "SELECT value ->> 0, value ->> 1 FROM json_each(?)"
_WITH_SESSIONS = f"""m CROSS JOIN _passages p ON p.id = m.row % {scores.ROWS_A_TIER}
                     CROSS JOIN _sessions s USING (file)"""

_have_occurrences: WeakSet[apsw.Connection] = WeakSet()

Matches = list[tuple[int, float]]
"""The (row of `_words`, mean occurrences of a term) of each."""


class _Horizon(NamedTuple):
    """With no time, all matches are within it."""

    time: str = ""
    tier: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0


class _Position(NamedTuple):
    """A hit's place. It goes by when its session began, which no later write changes."""

    is_as_typed: bool
    horizon: _Horizon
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
    terms = syntax.parse(text)
    if not terms:
        return []
    if db not in _have_occurrences:  # FTS5 keeps each registration until the connection closes
        db.register_fts5_function("occurrences", _occurrences)
        _have_occurrences.add(db)
    where = listing.matching(db, home, wanted)
    found: list[Hit] = []
    counts: Counter[int] = Counter()
    for query, horizon in _queries(db, terms, page, after):
        with closing(_ranking(db, where, query, wanted, horizon)) as ranking:
            for ranked in ranking:
                counts[ranked.file] += 1
                if page.per_session and counts[ranked.file] > page.per_session:
                    continue
                if after is None or ranked.position.follows(after):
                    found += _read(db, home, query, ranked)
                if len(found) == page.limit:
                    return found
    return found


def _queries(
    db: apsw.Connection, terms: list[syntax.Term], page: hits.Page, after: _Position | None
) -> Iterator[tuple[syntax.Query, _Horizon | None]]:
    """Each with the horizon that it must keep to, or None if it may choose one."""
    unchosen = None if page.limit else _Horizon()
    if after is None or after.is_as_typed:
        yield syntax.as_typed(terms), after.horizon if after else unchosen
        yield syntax.in_any_form(db, terms), unchosen
    else:
        if page.per_session:  # earlier pages count towards a cap
            yield syntax.as_typed(terms), _Horizon()
        yield syntax.in_any_form(db, terms), after.horizon


def _occurrences(match: apsw.FTS5ExtensionApi, *is_as_typed: Any) -> int:
    """How often the terms stand in a passage. 0 if it belongs to the query before."""
    if not is_as_typed[0] and match.phrase_columns(match.phrase_count - 1):
        return 0
    return match.inst_count


def _matches(query: syntax.Query) -> str:
    """SQL for its `Matches`, which takes `query.match`."""
    return f"""SELECT rowid, occurrences(_words, {query.is_as_typed:d}) / {query.terms:.1f}
               FROM _words WHERE _words MATCH ?"""


def _ranking(
    db: apsw.Connection, where: Where, query: syntax.Query, wanted: Filter, horizon: _Horizon | None
) -> Generator[_Ranked, None, None]:
    """Every match, best first. Those beyond the horizon are scored only if they are asked for."""
    time, found = horizon.time if horizon else "", None
    if time:
        found = _among(db, _active(where, ">=", time), query)
    elif where.is_narrow:
        found = _among_few(db, where, query)
    if found is None and horizon is None:
        found = _all_if_few(db, query)
    if found is None and horizon is None and _matches_over(db, query, RANK_ALL_UP_TO):
        # Those may be other tenants' matches, which must not change what a tenant finds.
        enough = RANK_ALL_UP_TO + 1 if wanted.tenant_id else _ENOUGH_CANDIDATES
        found, time = _among_recent(db, where, query, enough)

    if found is None:
        yield from _sorted(db, where, query, None, _Horizon())
    elif not time:
        yield from _sorted(db, where, query, found, _Horizon())
    else:
        top, tier = _top_tiers(db, where, query, horizon.tier if horizon else None)
        horizon = _Horizon(time, tier)
        recent = [match for match in found if match[0] < tier * scores.ROWS_A_TIER]
        yield from _sorted(db, where, query, top + recent, horizon)
        earlier = _active(where, "<", time)
        earlier.add("p.tier < ?", tier)
        yield from _sorted(db, earlier, query, None, horizon, within_horizon=False)


def _sorted(
    db: apsw.Connection,
    where: Where,
    query: syntax.Query,
    found: Matches | None,
    horizon: _Horizon,
    *,
    within_horizon: bool = True,
) -> Iterator[_Ranked]:
    """The matches that were found, or else all of the query's."""
    if found is not None and not any(count for _, count in found):
        return
    matches = _matches(query) if found is None else _LISTED
    given = query.match if found is None else dumps(found).decode()
    rows = db.execute(
        f"""WITH m (row, count) AS MATERIALIZED ({matches})
            SELECT {scores.POINTS_OF_MATCH} AS points, s.created_at, s.id, p.offset, p.file, p.kind
            FROM {_WITH_SESSIONS} WHERE m.count AND p.live AND {where}
            ORDER BY points DESC, s.created_at DESC, s.id DESC, p.offset""",
        [given, *where.parameters],
    )
    with closing(rows):
        for *place, file, kind in rows:
            yield _Ranked(_Position(query.is_as_typed, horizon, within_horizon, *place), file, kind)


def _read(db: apsw.Connection, home: str, query: syntax.Query, ranked: _Ranked) -> Iterator[Hit]:
    """Its hit, unless the log has changed."""
    position, file, kind = ranked
    columns = f"SELECT {hits.SESSION_COLUMNS} FROM _sessions s WHERE file = ?"
    session = hits.SessionRow(*db.execute(columns, (file,)).get)
    with hits.unless_changed(), LogFile(f"{home}/{session.log_path}", scrub=True) as log:
        if record := log.record_at(position.offset):
            snippet = snippets.of_words(passages.words_of(log.path, record), query.pattern)
            score = position.points / scores.POINTS + scores.AS_TYPED * query.is_as_typed
            yield hits.hit(session, record, kind, snippet, round(score, 4), position)


def _top_tiers(
    db: apsw.Connection, where: Where, query: syntax.Query, lowest: int | None
) -> tuple[Matches, int]:
    """The matches down to a tier, and that tier. Unless given, it is where the best are all in."""
    # The LIMIT keeps SQLite from counting occurrences anew wherever `m.count` stands.
    rows = db.execute(
        f"""WITH m (row, count) AS ({_matches(query)} AND rowid >= ? ORDER BY rowid DESC LIMIT -1)
            SELECT m.row, m.count, p.tier, {scores.POINTS_OF_MATCH}
            FROM {_WITH_SESSIONS} WHERE m.count AND p.live AND {where} ORDER BY m.row DESC""",
        [query.match, (lowest or 1) * scores.ROWS_A_TIER, *where.parameters],
    )
    found: Matches = []
    best, last = [0] * _SURELY_THE_BEST, 0
    with closing(rows):
        for key, count, tier, points in rows:
            may_stop = lowest is None and tier < last and len(found) >= _ENOUGH_CANDIDATES
            if may_stop and best[0] >= tier * scores.POINTS_A_TIER:
                return found, last
            found.append((key, count))
            heappushpop(best, points)
            last = tier
    return found, lowest or 1


def _matches_over(db: apsw.Connection, query: syntax.Query, count: int) -> bool:
    beyond = "SELECT 1 FROM _words WHERE _words MATCH ? LIMIT 1 OFFSET ?"
    return bool(db.execute(beyond, (query.match, count)).get)


def _all_if_few(db: apsw.Connection, query: syntax.Query) -> Matches | None:
    """For a rare word, finding it in each segment is most of the work, so that is done once."""
    some = db.execute(f"{_matches(query)} LIMIT {_FIRST_WINDOW}", (query.match,)).fetchall()
    return cast(Matches, some) if len(some) < _FIRST_WINDOW else None


def _rows_of(where: Where) -> str:
    """SQL for the rows of `_words` that belong to some sessions."""
    return f"""SELECT {scores.ROW} FROM {where.table} CROSS JOIN _passages p USING (file)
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
    found: Matches = []
    ordered, position = sorted(inside), 0
    if query.has_open_prefix:  # a seek would cost as much as all of the steps
        listed = f"{_matches(query)} AND +rowid IN ({EACH})"
        return cast(Matches, db.execute(listed, (query.match, dumps(ordered).decode())).fetchall())
    while position < len(ordered):
        bounds = ordered[position], ordered[-1]
        position, passed = len(ordered), 0
        rows = db.execute(f"{_matches(query)} AND rowid BETWEEN ? AND ?", (query.match, *bounds))
        with closing(rows):
            for key, count in rows:
                passed = 0 if key in inside else passed + 1
                if not passed:
                    found.append((key, count))
                elif passed > _STEPS_A_SEEK:
                    position = bisect(ordered, key)
                    break
    return found
