"""Takes logs out of the index file so that none of their text is left in it."""

from collections.abc import Callable, Collection
from typing import Any

import apsw

from namzu_store.errors import DamagedDataError
from namzu_store.index import passages, scores, tables, words
from namzu_store.index.build import changes, sync
from namzu_store.index.build.derive import decode_cursor
from namzu_store.log import disk, layout
from namzu_store.log.reader import LogFile


def erase(
    db: apsw.Connection, home: str, paths: Collection[str], remove_files: Callable[[], None]
) -> None:
    """Call inside a write transaction, so that nobody indexes the logs again before they go."""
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
    if db.executemany("SELECT 1 FROM _stale_words WHERE session_id = ?", sessions).fetchall():
        sync.run(db, home, afresh=True)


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
