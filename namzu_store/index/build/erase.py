"""Takes logs out of the index file so that none of their text is left in it."""

from collections.abc import Callable, Collection
from typing import Any

import apsw

from namzu_store.errors import DamagedDataError
from namzu_store.index import passages, scores, tables, words
from namzu_store.index.build import changes, sync
from namzu_store.index.build.derive import decode_cursor
from namzu_store.log import disk, layout, scan
from namzu_store.log.reader import LogFile


def erase(
    db: apsw.Connection, home: str, paths: Collection[str], remove_files: Callable[[], None]
) -> None:
    """Call inside a write transaction, so that nobody indexes the logs again before they go.

    With the folder of all projects among the paths, no log's outdated words are left either.
    """
    if not tables.is_current(db):
        remove_files()
        sync.run(db, home)
        return
    db.execute("INSERT INTO _words (_words, rank) VALUES ('secure-delete', 1)")
    for path in set(paths) - changes.with_changed_spills(db, home, paths):
        _take_out_words(db, home, path)
    db.execute("INSERT INTO _words (_words, rank) VALUES ('secure-delete', 0)")
    remove_files()
    sessions = [(layout.session_id_of(path),) for path in paths]
    # The rows may be from before a move that no query has taken in yet.
    known = [p for (p,) in db.executemany("SELECT path FROM _files WHERE session_id = ?", sessions)]
    sync.run(db, home, {*paths, *known, *map(layout.annotations_of, known)})
    stale = db.executemany("SELECT 1 FROM _stale_words WHERE session_id = ?", sessions).fetchall()
    if stale or (layout.PROJECTS in paths and _has_outdated_words(db)):
        sync.run(db, home, afresh=True)


def _has_outdated_words(db: apsw.Connection) -> bool:
    """FTS5 finds a page by the start of its first word, and keeps that when the word has gone."""
    query = """
        SELECT 1 FROM _stale_words UNION ALL
        SELECT 1 FROM (
            SELECT CAST(substr(term, 2) AS TEXT) AS start FROM _words_idx WHERE length(term) > 6
        )
        WHERE instr(
            CAST((SELECT term FROM _terms WHERE term >= start LIMIT 1) AS BLOB), CAST(start AS BLOB)
        ) IS NOT 1
        LIMIT 1"""
    return bool(db.execute(query).fetchall())


def _take_out_words(db: apsw.Connection, home: str, path: str) -> None:
    """FTS5 needs the very text that it was given, so a log that changed is left as stale."""
    row = db.execute(
        "SELECT file, cursor FROM _files JOIN _cursors USING (file) WHERE path = ?", (path,)
    ).fetchone()
    if row is None:
        return
    file, cursor = row[0], decode_cursor(row[1])
    if cursor.unicode_version != words.UNICODE_VERSION:  # this Python may make other words of it
        return
    indexed: list[Any] = db.execute(
        f"SELECT {scores.ROW}, offset FROM _passages p WHERE file = ? AND length ORDER BY 1",
        (file,),
    ).fetchall()
    try:
        with LogFile(f"{home}/{path}", scrub=True) as log:
            if log.stamp != cursor.stamp and not cursor.holds_for(log):
                return
            for key, offset in indexed:
                record = log.record_at(offset)
                if record is None:
                    return
                db.execute(
                    "INSERT INTO _words (_words, rowid, text, others) VALUES ('delete', ?, ?, ?)",
                    (key, *words.columns(passages.words_of(log.path, record))),
                )
    except (OSError, DamagedDataError) as error:
        disk.raise_if_passing(error)
        return
    db.execute("DELETE FROM _passages WHERE file = ?", (file,))
    # A log that stays is read again.
    db.execute("DELETE FROM _cursors WHERE file = ?", (file,))
    db.execute("UPDATE _files SET signature = ? WHERE file = ?", (scan.UNREADABLE, file))
