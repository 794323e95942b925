"""Writes derived rows into the open transaction."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import apsw

from namzu_store.index import passages
from namzu_store.index.build.derive import Rows

_TABLES_BY_FILE = (
    "_cursors", "_spills", "_sessions", "_turns", "_calls", "_facts", "_problems", "_passages",
)  # fmt: skip
_SESSION_COLUMNS = (
    "file", "id", "project", "cwd", "title", "status", "archived", "created_at", "updated_at",
    "turns", "messages", "tool_calls", "tokens", "cost", "records", "log_path", "model", "damaged",
    "turn_gen", "tenant_id", "thread_id", "details", "claimed_parent", "claim",
)  # fmt: skip
_UPDATES = [f"{name} = excluded.{name}" for name in _SESSION_COLUMNS[2:] if name != "messages"]
_PUT_SESSION = f"""
    INSERT INTO _sessions ({", ".join(_SESSION_COLUMNS)}, shown, is_top, root_id, depth)
    VALUES ({", ".join("?" * len(_SESSION_COLUMNS))}, 1, 1, ?2, 0)
    ON CONFLICT (file) DO UPDATE SET messages = messages + excluded.messages, {", ".join(_UPDATES)}
"""
_PUT_FACT = """
    INSERT INTO _facts VALUES (?1, ?2, ?3, ?4, (SELECT tenant_id FROM _sessions WHERE file = ?1))
    ON CONFLICT DO UPDATE SET data = iif(kind IN ('edge', 'decision'), json_patch(data, ?4), ?4)
"""
# FTS5 may write a segment whenever another statement needs a savepoint, so its rows are held
# back and go in together.
_TEXT_A_SEGMENT = 4 << 20


class Applier:
    """Remembers which sessions it touched, for `lineage.settle`."""

    def __init__(self, db: apsw.Connection, known_files: set[int]) -> None:
        self._db, self._has_rows = db, known_files
        self._last_passage: int = db.execute("SELECT last_passage FROM _counters").get
        self._texts: list[tuple[int, str]] = []
        self._text_size = 0
        self._recounts: Counter[int] = Counter()
        self._begun: set[int] = set()
        self._projects: set[str] = set()
        self.touched: set[str] = set()
        self.replaced: set[str] = set()

    def clear(self, file: int) -> None:
        db = self._db
        for (session_id,) in db.execute("SELECT id FROM _sessions WHERE file = ?", (file,)):
            self.replaced.add(str(session_id))
        db.execute(
            """INSERT INTO _stale_words
               SELECT session_id, count(*) FROM _passages JOIN _files USING (file)
               WHERE file = ? AND length AND session_id IS NOT NULL GROUP BY session_id
               ON CONFLICT DO UPDATE SET passages = passages + excluded.passages""",
            (file,),
        )
        for table in _TABLES_BY_FILE:
            db.execute(f"DELETE FROM {table} WHERE file = ?", (file,))

    def remove(self, file: int) -> None:
        self.clear(file)
        self._note_projects([file])
        self._db.execute("DELETE FROM _files WHERE file = ?", (file,))

    def _note_projects(self, files: Iterable[int]) -> None:
        found = self._db.executemany(
            "SELECT project FROM _files WHERE file = ? AND session_id IS NULL",
            [(file,) for file in files],
        )
        self._projects.update(slug for (slug,) in found)

    def apply(self, rows: Rows) -> None:
        db = self._db
        for file in rows.begun:
            if file in self._has_rows or file in self._begun:
                self.clear(file)
            self._begun.add(file)
        db.executemany("UPDATE _files SET signature = ? WHERE file = ?", rows.files)
        db.executemany("REPLACE INTO _cursors VALUES (?, ?)", rows.cursors)
        db.executemany("REPLACE INTO _spills VALUES (?, ?, ?)", rows.spills)
        db.executemany(f"REPLACE INTO _turns VALUES ({', '.join('?' * 14)})", rows.turns)
        db.executemany("REPLACE INTO _calls VALUES (?, ?, ?, ?, ?, ?, ?)", rows.calls)
        db.executemany("INSERT INTO _problems VALUES (?, ?, ?, ?)", rows.problems)
        db.executemany(_PUT_SESSION, rows.sessions)
        for file, session_id, *_ in rows.sessions:
            (self.replaced if file in self._begun else self.touched).add(session_id)
        self._note_projects({file for _, file in rows.files} - {row[0] for row in rows.sessions})
        self._facts(rows)
        self._passages(rows)
        for file in rows.gone:
            self.remove(file)

    def _facts(self, rows: Rows) -> None:
        # A long log's first facts come before the row that names its tenant.
        in_parts = ({row[0] for row in rows.sessions} & self._begun).difference(rows.begun)
        self._db.executemany(
            """UPDATE _facts SET tenant_id = (SELECT tenant_id FROM _sessions WHERE file = ?1)
               WHERE file = ?1""",
            [(file,) for file in in_parts],
        )
        for removed, run in groupby(rows.facts, key=lambda fact: fact[3] is None):
            self._db.executemany(
                "DELETE FROM _facts WHERE (file, kind, key) = (?, ?, ?) AND ? IS NULL"
                if removed
                else _PUT_FACT,
                run,
            )
        self.touched.update(key for _, kind, key, _ in rows.facts if kind == "edge")

    def _passages(self, rows: Rows) -> None:
        db, first = self._db, self._last_passage + 1
        self._last_passage += len(rows.passages)
        db.executemany(
            "INSERT INTO _passages VALUES (?, ?, ?, ?, ?, ?, 1)",
            [(key, *row) for key, row in enumerate(rows.passages, first)],
        )
        db.executemany(
            """UPDATE _passages SET owner = ?, live = ? WHERE id = (
                   SELECT id FROM _passages WHERE file = ? AND owner = 0 AND offset = ?
                   ORDER BY id DESC  -- it is one of the last
               )""",
            rows.claims,
        )
        self._recounts.update(
            file
            for (file,) in db.executemany(
                f"""SELECT file FROM _passages WHERE file = ? AND owner = ? AND offset < ?
                    AND kind IN {passages.MESSAGES} LIMIT 1""",
                rows.counted,
            )
        )
        for contest in rows.contested:
            versions: list[Any] = db.execute(
                "SELECT id, kind FROM _passages WHERE file = ? AND owner = ? AND live ORDER BY id",
                contest,
            ).fetchall()
            if len(versions) > 1:
                hidden = [(key,) for key in passages.superseded(versions)]
                db.executemany("UPDATE _passages SET live = 0 WHERE id = ?", hidden)
        self._texts += [pair for pair in enumerate(rows.texts, first) if pair[1]]
        self._text_size += sum(map(len, rows.texts))
        if self._text_size > _TEXT_A_SEGMENT:
            self._index_words()

    def _index_words(self) -> None:
        self._db.executemany("INSERT INTO _words (rowid, text) VALUES (?, ?)", self._texts)
        self._texts, self._text_size = [], 0

    def finish(self) -> None:
        self._db.executemany(
            "UPDATE _sessions SET messages = messages - ?2 WHERE file = ?1", self._recounts.items()
        )
        self._db.executemany("DELETE FROM _projects WHERE slug = ?", zip(self._projects))
        self._db.executemany(
            "INSERT INTO _projects SELECT slug, cwd, name, tenant_id FROM projects WHERE slug = ?",
            zip(self._projects),
        )
        self._db.execute("UPDATE _counters SET last_passage = ?", (self._last_passage,))
        self._index_words()

    def set_segments_aside(self) -> None:
        """Keep a rebuild's large segments from being merged, in one long stall, with the small
        ones that appends make.

        A negative merge lifts all segments to a new level, but only if they are on several: so
        one is begun, and a word that no passage has is put beside it.
        """
        step = "INSERT INTO _words (_words, rank) VALUES ('merge', -1);"
        self._db.execute(f"{step} INSERT INTO _words (rowid, text) VALUES (0, '0'); {step}")
