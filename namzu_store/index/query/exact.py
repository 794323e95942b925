"""Exact search, which scans the logs."""

import re
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import apsw

from namzu_store.index import passages
from namzu_store.index.query import hits, listing, snippets
from namzu_store.index.query.filters import Filter, Where
from namzu_store.log.reader import LogFile
from namzu_store.model import Hit
from namzu_store.values import scrub

_CHUNK = 1 << 20


class _Position(NamedTuple):
    updated_at: str
    session_id: str
    offset: hits.Natural


def find(db: apsw.Connection, home: str, text: str, wanted: Filter, page: hits.Page) -> list[Hit]:
    """Last active session first, and in the order of its log."""
    after = None if page.after is None else hits.position_of(page.after, _Position)
    if not text:
        return []
    where = listing.matching(db, home, wanted)
    found: list[Hit] = []
    with closing(_sessions(db, where, after)) as sessions:
        for session in sessions:
            last = after.offset if after and after.session_id == session.id else -1
            start = -1 if page.per_session else last  # earlier pages count towards a cap
            with closing(_in_session(db, home, scrub(text), session, start)) as inside:
                for offset, hit in islice(inside, page.per_session):
                    if offset > last:
                        found.append(hit)
                    if len(found) == page.limit:
                        return found
    return found


def _sessions(
    db: apsw.Connection, where: Where, after: _Position | None
) -> Generator[hits.SessionRow, None, None]:
    """The cursor's session keeps the place that it had, though it may have grown since."""
    select = f"SELECT {hits.SESSION_COLUMNS} FROM"
    if after:
        own = f"{select} _sessions s INDEXED BY _sessions_by_id WHERE s.id = ? AND {where}"
        for row in db.execute(own, [after.session_id, *where.parameters]).fetchall():
            yield hits.SessionRow._make(row)._replace(updated_at=after.updated_at)
        where.add("(s.updated_at, s.id) < (?, ?)", after.updated_at, after.session_id)
    rest = f"{select} {where.table} WHERE {where} ORDER BY s.updated_at DESC, s.id DESC"
    with closing(db.execute(rest, where.parameters)) as rows:
        yield from map(hits.SessionRow._make, rows)


def _in_session(
    db: apsw.Connection, home: str, text: str, session: hits.SessionRow, after: int
) -> Generator[tuple[int, Hit], None, None]:
    """The (offset, hit) of each passage past an offset that has the text."""
    has_spills = db.execute("SELECT 1 FROM _spills WHERE file = ? LIMIT 1", (session.file,)).get
    # JSON may escape anything but these, so only they can be looked for in the raw bytes.
    plain = b"" if has_spills else max(re.findall(r"[A-Za-z0-9_.-]*", text), key=len).encode()
    with hits.unless_changed(), LogFile(f"{home}/{session.log_path}", scrub=True) as log:
        starts = range(max(after, 0), log.stamp.size, _CHUNK)
        if not any(plain in log.bytes_at(start, _CHUNK + len(plain)) for start in starts):
            return
        stored: list[Any] = db.execute(
            """SELECT offset, kind FROM _passages
               WHERE file = ? AND offset > ? AND live AND length ORDER BY offset""",
            (session.file, after),
        ).fetchall()
        for offset, kind in stored:
            if plain in log.line_at(offset) and (record := log.record_at(offset)):
                with hits.unless_changed():
                    if text in (said := passages.words_of(log.path, record)):
                        position = _Position(session.updated_at, session.id, offset)
                        snippet = snippets.of_text(said, text)
                        yield offset, hits.hit(session, record, kind, snippet, 1.0, position)
