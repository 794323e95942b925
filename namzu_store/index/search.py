"""Ranked search through the full-text table, and exact search through the logs.

A score depends on its passage alone. FTS5's own bm25 uses counts over the whole table, which
would let other tenants' text, and the history of the index, change an answer.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import apsw

from namzu_store.errors import DamagedDataError
from namzu_store.format.records import MessageReplaced, Record
from namzu_store.format.values import scrub
from namzu_store.index import listing, passages, words
from namzu_store.index.filters import Filter, Where
from namzu_store.log.reader import LogFile
from namzu_store.model import Hit

RANK_ALL_UP_TO = 10_000
_ENOUGH_CANDIDATES = 1000
_FIRST_WINDOW = 64
_CHUNK = 1 << 20

# BM25's term-frequency part, with a typical length of 400 characters, weighted by kind.
_SCORE = f"""
    CASE p.kind WHEN {passages.TITLE} THEN 3.0 WHEN {passages.PROMPT} THEN 1.5
                WHEN {passages.ANSWER} THEN 1.25 WHEN {passages.REPLACEMENT} THEN 1.25 ELSE 1.0 END
    * m.count * 2.2 / (m.count + 0.3 + 0.9 * p.length / 400.0)
"""
_SESSION_COLUMNS = "s.id, s.title, s.project, s.log_path"


def ranked(
    db: apsw.Connection, home: str, text: str, wanted: Filter, limit: int | None
) -> list[Hit]:
    query = words.parse(text)
    if query is None:
        return []
    db.register_fts5_function("occurrences", lambda match, *_: match.inst_count)
    where = listing.matching(db, home, wanted)
    matches = "SELECT rowid FROM _words WHERE _words MATCH ?"
    many = db.execute(f"{matches} LIMIT 1 OFFSET {RANK_ALL_UP_TO}", (query.match,)).get
    among, parameters = _recent(db, where, query, limit) if many and limit else ("", [])
    rows: list[Any] = db.execute(
        f"""WITH m AS MATERIALIZED (
                SELECT rowid, occurrences(_words) AS count FROM _words WHERE _words MATCH ? {among}
            )
            SELECT {_SESSION_COLUMNS}, p.offset, p.kind, {_SCORE} AS score
            FROM m CROSS JOIN _passages p ON p.id = m.rowid CROSS JOIN _sessions s USING (file)
            WHERE p.live AND {where}
            ORDER BY score DESC, s.updated_at DESC, s.id, p.offset LIMIT ?""",
        [query.match, *parameters, *where.parameters, limit or -1],
    ).fetchall()
    hits = []
    for *session, offset, kind, score in rows:
        # A log that changed since the last sync costs its hit, not the search.
        with (
            suppress(OSError, DamagedDataError),
            LogFile(f"{home}/{session[3]}", scrub=True) as log,
        ):
            if record := log.record_at(offset):
                said = passages.words_of(log.path, record)
                snippet = words.snippet(said, words.fold(said), query.pattern)
                hits.append(_hit(session, record, kind, snippet, score))
    return hits


def _recent(
    db: apsw.Connection, where: Where, query: words.Query, limit: int
) -> tuple[str, list[Any]]:
    """For a very common word: a condition on the passages of enough of the latest sessions."""
    size = _FIRST_WINDOW
    while True:
        latest = f"""SELECT s.file FROM {where.table} WHERE {where}
                     ORDER BY s.updated_at DESC, s.id DESC LIMIT {size}"""
        inside = f"SELECT id FROM _passages WHERE live AND file IN ({latest})"
        lowest = db.execute(f"SELECT min(id) FROM ({inside})", where.parameters).get or 0
        among = f"AND rowid >= {lowest} AND +rowid IN ({inside})"
        sessions, candidates = db.execute(
            f"""SELECT (SELECT count(*) FROM ({latest})),
                       (SELECT count(*) FROM _words WHERE _words MATCH ? {among})""",
            [*where.parameters, query.match, *where.parameters],
        ).get
        if sessions < size or candidates >= max(_ENOUGH_CANDIDATES, limit):
            return among, where.parameters
        size *= 4


def _hit(
    session: list[Any], record: Record, kind: int, snippet: tuple[str, words.Spans], score: float
) -> Hit:
    if isinstance(record, MessageReplaced) and record.content:
        kind = passages.KIND_OF_ROLE.get(str(record.content.get("role")), passages.SYSTEM)
    session_id, title, project, _ = session
    name = passages.KIND_NAMES[kind]
    return Hit(session_id, record.seq, *snippet, name, record.ts, title, project, round(score, 4))


def exact(
    db: apsw.Connection, home: str, text: str, wanted: Filter, limit: int | None
) -> list[Hit]:
    """Last active session first, and in the order of its log."""
    if not text:
        return []
    where = listing.matching(db, home, wanted)
    sessions: list[Any] = db.execute(
        f"""SELECT s.file, EXISTS (SELECT 1 FROM _spills WHERE file = s.file), {_SESSION_COLUMNS}
            FROM {where.table} WHERE {where} ORDER BY s.updated_at DESC, s.id DESC""",
        where.parameters,
    ).fetchall()
    hits = (hit for session in sessions for hit in _exact_in(db, home, scrub(text), *session))
    return list(islice(hits, limit))


def _exact_in(
    db: apsw.Connection, home: str, text: str, file: int, has_spills: bool, *session: Any
) -> Iterator[Hit]:
    # JSON may escape anything but these, so only they can be looked for in the raw bytes.
    plain = b"" if has_spills else max(re.findall(r"[A-Za-z0-9_.-]*", text), key=len).encode()
    pattern = re.compile(re.escape(text))
    with suppress(OSError), LogFile(f"{home}/{session[3]}", scrub=True) as log:
        starts = range(0, log.stamp.size, _CHUNK)
        if not any(plain in log.bytes_at(start, _CHUNK + len(plain)) for start in starts):
            return
        places: list[Any] = db.execute(
            "SELECT offset, kind FROM _passages WHERE file = ? AND live AND length ORDER BY offset",
            (file,),
        ).fetchall()
        for offset, kind in places:
            if plain in log.line_at(offset) and (record := log.record_at(offset)):
                with suppress(DamagedDataError):
                    if text in (said := passages.words_of(log.path, record)):
                        snippet = words.snippet(said, said, pattern)
                        yield _hit(list(session), record, kind, snippet, 1.0)
