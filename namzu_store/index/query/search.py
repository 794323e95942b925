"""Ranked search through the full-text table, and exact search through the logs.

A score depends on its passage alone. FTS5's own bm25 uses counts over the whole table, which
would let other tenants' text, and the history of the index, change an answer.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import apsw

from namzu_store.errors import DamagedDataError
from namzu_store.format.records import MessageReplaced, Record
from namzu_store.index import passages, words
from namzu_store.index.query import listing, snippets, syntax
from namzu_store.index.query.filters import Filter, Where
from namzu_store.log import disk
from namzu_store.log.reader import LogFile
from namzu_store.model import Hit
from namzu_store.values import dumps, scrub

RANK_ALL_UP_TO = 10_000
_ENOUGH_CANDIDATES = 1000
_FIRST_WINDOW = 64
_STEPS_A_SEEK = 16
_CHUNK = 1 << 20

# BM25's term-frequency part, with a typical length of 400 characters, weighted by kind.
_SCORE = f"""
    CASE p.kind WHEN {passages.TITLE} THEN 3.0 WHEN {passages.PROMPT} THEN 1.5
                WHEN {passages.ANSWER} THEN 1.25 WHEN {passages.REPLACEMENT} THEN 1.25 ELSE 1.0 END
    * m.count * 2.2 / (m.count + 0.3 + 0.9 * p.length / 400.0)
"""
_MATCHES = "SELECT rowid, occurrences(_words) FROM _words WHERE _words MATCH ?"


class _SessionRow(NamedTuple):
    """The columns of `_sessions` that a hit needs."""

    file: int
    id: str
    title: str | None
    project: str
    log_path: str


_SESSION_COLUMNS = ", ".join(f"s.{name}" for name in _SessionRow._fields)


@contextmanager
def _unless_changed() -> Iterator[None]:
    """A file that went or changed since the last sync costs its hits, not the search."""
    with disk.unless_unreadable(), suppress(DamagedDataError):
        yield


def ranked(
    db: apsw.Connection, home: str, text: str, wanted: Filter, limit: int | None
) -> list[Hit]:
    query = syntax.parse(text)
    if query is None:
        return []
    db.register_fts5_function("occurrences", lambda match, *_: match.inst_count)
    where = listing.matching(db, home, wanted)
    found = _among_few(db, where, query) if where.is_narrow else None
    if found is None and limit and _matches_over(db, query, RANK_ALL_UP_TO):
        # Those may be other tenants' matches, which must not change what a tenant finds.
        enough = RANK_ALL_UP_TO + 1 if wanted.tenant_id else _ENOUGH_CANDIDATES
        found = _among_recent(db, where, query, max(enough, limit))
    source, given = _MATCHES, query.match
    if found is not None:
        source, given = "SELECT value ->> 0, value ->> 1 FROM json_each(?)", dumps(found).decode()
    rows: list[Any] = db.execute(
        f"""WITH m (passage, count) AS MATERIALIZED ({source})
            SELECT {_SESSION_COLUMNS}, p.offset, p.kind, {_SCORE} AS score
            FROM m CROSS JOIN _passages p ON p.id = m.passage CROSS JOIN _sessions s USING (file)
            WHERE p.live AND {where}
            ORDER BY score DESC, s.updated_at DESC, s.id, p.offset LIMIT ?""",
        [given, *where.parameters, limit or -1],
    ).fetchall()
    hits = []
    for *columns, offset, kind, score in rows:
        session = _SessionRow(*columns)
        with _unless_changed(), LogFile(f"{home}/{session.log_path}", scrub=True) as log:
            if record := log.record_at(offset):
                said = passages.words_of(log.path, record)
                snippet = snippets.snippet(said, words.normalize(said), query.pattern)
                hits.append(_hit(session, record, kind, snippet, score))
    return hits


def _matches_over(db: apsw.Connection, query: syntax.Query, count: int) -> bool:
    beyond = "SELECT 1 FROM _words WHERE _words MATCH ? LIMIT 1 OFFSET ?"
    return bool(db.execute(beyond, (query.match, count)).get)


def _among_few(
    db: apsw.Connection, where: Where, query: syntax.Query
) -> list[tuple[int, int]] | None:
    """The matches, if the filter lets through fewer passages than match in the whole home."""
    inside = f"SELECT p.id FROM {where.table} CROSS JOIN _passages p USING (file) WHERE {where}"
    size = _FIRST_WINDOW
    while size <= RANK_ALL_UP_TO and _matches_over(db, query, size):
        if not db.execute(f"{inside} LIMIT 1 OFFSET {size}", where.parameters).get:
            return list(_among(db, query, {key for (key,) in db.execute(inside, where.parameters)}))
        size *= 4
    return None


def _among_recent(
    db: apsw.Connection, where: Where, query: syntax.Query, enough: int
) -> list[tuple[int, int]]:
    """For a very common word: the matches in enough of the latest sessions."""
    found: list[tuple[int, int]] = []
    seen, size = 0, _FIRST_WINDOW
    while len(found) < enough:
        latest = db.execute(
            f"""SELECT s.file FROM {where.table} WHERE {where}
                ORDER BY s.updated_at DESC, s.id DESC LIMIT {size - seen} OFFSET {seen}""",
            where.parameters,
        ).fetchall()
        if not latest:
            break
        rows = db.executemany("SELECT id FROM _passages WHERE file = ? AND live", latest)
        found += _among(db, query, {key for (key,) in rows})
        seen, size = size, size * 4
    return found


def _among(db: apsw.Connection, query: syntax.Query, inside: set[int]) -> Iterator[tuple[int, int]]:
    """(passage, occurrences) of the matches in `inside`, leaping over runs of other matches."""
    # For a prefix, FTS5 gathers all of the matches anew at every seek.
    may_seek = not re.search(r'"\*( |$)', query.match)
    ordered, position = sorted(inside), 0
    while position < len(ordered):
        bounds = ordered[position], ordered[-1]
        position, passed = len(ordered), 0
        rows = db.execute(f"{_MATCHES} AND rowid BETWEEN ? AND ?", (query.match, *bounds))
        with closing(rows):
            for key, count in rows:
                passed = 0 if key in inside else passed + 1
                if not passed:
                    yield key, count
                elif may_seek and passed > _STEPS_A_SEEK:
                    position = bisect(ordered, key)
                    break


def _hit(
    session: _SessionRow,
    record: Record,
    kind: int,
    snippet: tuple[str, snippets.Spans],
    score: float,
) -> Hit:
    if isinstance(record, MessageReplaced) and record.content:
        kind = passages.KIND_OF_ROLE.get(str(record.content.get("role")), passages.SYSTEM)
    name = passages.KIND_NAMES[kind]
    return Hit(
        session.id,
        record.seq,
        *snippet,
        name,
        record.ts,
        session.title,
        session.project,
        round(score, 4),
    )


def exact(
    db: apsw.Connection, home: str, text: str, wanted: Filter, limit: int | None
) -> list[Hit]:
    """Last active session first, and in the order of its log."""
    if not text:
        return []
    where = listing.matching(db, home, wanted)
    sessions = db.execute(
        f"""SELECT EXISTS (SELECT 1 FROM _spills WHERE file = s.file), {_SESSION_COLUMNS}
            FROM {where.table} WHERE {where} ORDER BY s.updated_at DESC, s.id DESC""",
        where.parameters,
    )
    hits = (
        hit
        for has_spills, *columns in sessions
        for hit in _exact_in(db, home, scrub(text), _SessionRow(*columns), has_spills)
    )
    with closing(sessions):
        return list(islice(hits, limit))


def _exact_in(
    db: apsw.Connection, home: str, text: str, session: _SessionRow, has_spills: bool
) -> Iterator[Hit]:
    # JSON may escape anything but these, so only they can be looked for in the raw bytes.
    plain = b"" if has_spills else max(re.findall(r"[A-Za-z0-9_.-]*", text), key=len).encode()
    pattern = re.compile(re.escape(text))
    with _unless_changed(), LogFile(f"{home}/{session.log_path}", scrub=True) as log:
        starts = range(0, log.stamp.size, _CHUNK)
        if not any(plain in log.bytes_at(start, _CHUNK + len(plain)) for start in starts):
            return
        stored: list[Any] = db.execute(
            "SELECT offset, kind FROM _passages WHERE file = ? AND live AND length ORDER BY offset",
            (session.file,),
        ).fetchall()
        for offset, kind in stored:
            if plain in log.line_at(offset) and (record := log.record_at(offset)):
                with _unless_changed():
                    if text in (said := passages.words_of(log.path, record)):
                        snippet = snippets.snippet(said, said, pattern)
                        yield _hit(session, record, kind, snippet, 1.0)
