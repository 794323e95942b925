"""Writes derived rows into the open transaction."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import Any

import apsw
from msgspec.structs import astuple

from namzu_store.index import passages, scores, tallies
from namzu_store.index.build import recorded_totals
from namzu_store.index.build.rows import (
    AnnotationRow,
    CallRow,
    CursorRow,
    FactRow,
    MentionRow,
    PassageRow,
    ProblemRow,
    Row,
    Rows,
    SessionRow,
    SpillRow,
    TouchRow,
    TurnRow,
    UsageRow,
)

_TABLES_BY_FILE = (
    "_cursors", "_spills", "_sessions", "_turns", "_calls", "_facts", "_problems", "_passages",
    "_usage", "_tallies", "_originals", "_touches", "_mentions", "_annotations",
)  # fmt: skip
_UPDATES = [
    f"{name} = excluded.{name}"
    for name in SessionRow.__struct_fields__
    if name not in ("file", "id", "messages")
]
_PUT_SESSION = f"""
    INSERT {SessionRow.into(shown="1", is_top="1", root_id=SessionRow.parameter("id"), depth="0")}
    ON CONFLICT (file) DO UPDATE SET messages = messages + excluded.messages, {", ".join(_UPDATES)}
"""
_PUT_FACT = f"""
    INSERT {FactRow.into()} ON CONFLICT DO UPDATE
    SET data = iif(kind IN ('edge', 'decision'), json_patch(data, excluded.data), excluded.data)
    WHERE data != excluded.data
"""
_PUT_CURSOR = f"REPLACE {CursorRow.into()}"
_PUT_SPILL = f"REPLACE {SpillRow.into()}"
_PUT_TURN = f"REPLACE {TurnRow.into()}"
_PUT_CALL = f"REPLACE {CallRow.into()}"
_ADD_TOUCH = f"INSERT {TouchRow.into()}"
_PUT_USAGE = f"REPLACE {UsageRow.into()}"
_PUT_ANNOTATION = f"REPLACE {AnnotationRow.into()}"
_ADD_PROBLEM = f"INSERT {ProblemRow.into()}"
_PUT_MENTION = f"REPLACE {MentionRow.into()}"
_ADD_PASSAGE = f"INSERT {PassageRow.into(live='1')}"
# FTS5 may write a segment whenever another statement needs a savepoint, so its rows are held
# back and go in together.
_TEXT_A_SEGMENT = 4 << 20
_SET_AUTOMERGE = "INSERT INTO _words (_words, rank) VALUES ('automerge', ?)"
_AUTOMERGE = 16  # as in the schema


class Applier:
    """Remembers which sessions it touched, which models need rates, and which tallies are old."""

    def __init__(self, db: apsw.Connection, known_files: set[int]) -> None:
        self._db, self._has_rows = db, known_files
        self._last_passage: int = db.execute("SELECT last_passage FROM _counters").get
        self._texts: list[tuple[int, str, str]] = []
        self._text_size = 0
        self._recounts: Counter[int] = Counter()
        self._begun: set[int] = set()
        self._projects: set[str] = set()
        self.touched: set[str] = set()
        self.replaced: set[str] = set()
        self.payers: set[str] = set()
        self.models: set[str] = set()
        self.uncounted: set[int] = set()
        self.uncounted_since: dict[int, int] = {}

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
        found = self._each(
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
        self._take_off_tallies(rows)
        db.executemany("UPDATE _files SET signature = ?2 WHERE file = ?1", rows.signatures.items())
        self._put(_PUT_CURSOR, rows.cursors)
        self._put(_PUT_SPILL, rows.spills)
        self._put(_PUT_TURN, rows.turns)
        self._put(_PUT_CALL, rows.calls)
        self._put(_ADD_TOUCH, rows.touches)
        failed = [(call.file, call.number) for call in rows.calls if call.is_error]
        self._each("DELETE FROM _touches WHERE file = ? AND call = ?", failed)
        self._usage(rows)
        self._each("INSERT OR IGNORE INTO _originals VALUES (?, ?)", rows.originals)
        self._put(_ADD_PROBLEM, rows.problems)
        self._put(_PUT_MENTION, rows.mentions)
        self._note_payers(rows)
        self._put(_PUT_SESSION, rows.sessions)
        for session in rows.sessions:
            (self.replaced if session.file in self._begun else self.touched).add(session.id)
        self._note_projects(rows.signatures.keys() - {row.file for row in rows.sessions})
        self._facts(rows)
        self._put(_PUT_ANNOTATION, rows.annotations)
        self._each(
            "DELETE FROM _annotations WHERE file = ? AND key = ? AND value = 'null'",
            [(row.file, row.key) for row in rows.annotations if row.value == "null"],
        )
        self._passages(rows)
        for file in rows.gone:
            self.remove(file)

    def _each(self, statement: str, given: Collection[Any]) -> Iterable[Any]:
        """After an append most tables get nothing, and even a statement with no rows costs."""
        return self._db.executemany(statement, given) if given else ()

    def _put(self, statement: str, rows: Sequence[Row]) -> None:
        if rows:
            self._db.executemany(statement, map(astuple, rows))

    def _usage(self, rows: Rows) -> None:
        self._put(_PUT_USAGE, rows.usage)
        for file, total in rows.recorded_totals:
            recorded_totals.share_out(self._db, file, total)
        self.models.update(row.model for row in rows.usage if row.unrecorded and row.model)

    def _take_off_tallies(self, rows: Rows) -> None:
        """Of the times that `rows` change, as far as earlier rows have not taken them off."""
        spans = []
        for file, since in rows.recounted.items():
            if file in self._begun:
                self.uncounted.add(file)
            elif since < (until := self.uncounted_since.get(file, tallies.END_OF_TIME)):
                spans.append((file, since, until))
                self.uncounted_since[file] = since
        tallies.shift(self._db, spans, -1)

    def _note_payers(self, rows: Rows) -> None:
        changed = self._each(
            """SELECT id FROM _sessions
               WHERE file = ? AND (pays_from IS NOT ? OR pays_until IS NOT ?)""",
            [(s.file, s.pays_from, s.pays_until) for s in rows.sessions if s.pays_from is not None],
        )
        self.payers.update(session_id for (session_id,) in changed)

    def _facts(self, rows: Rows) -> None:
        for removed, run in groupby(rows.facts, key=lambda fact: fact.data is None):
            if removed:
                self._db.executemany(
                    "DELETE FROM _facts WHERE (file, kind, key) = (?, ?, ?)",
                    [(fact.file, fact.kind, fact.key) for fact in run],
                )
            else:
                self._db.executemany(_PUT_FACT, map(astuple, run))
        self.touched.update(fact.key for fact in rows.facts if fact.kind == "edge")

    def _passages(self, rows: Rows) -> None:
        db, first = self._db, self._last_passage + 1
        self._last_passage += len(rows.passages)
        for key, passage in enumerate(rows.passages, first):
            passage.id = key
        self._put(_ADD_PASSAGE, rows.passages)
        self._each(
            """UPDATE _passages SET owner = ?, live = ? WHERE id = (
                   SELECT id FROM _passages WHERE file = ? AND owner = 0 AND offset = ?
                   ORDER BY id DESC  -- it is one of the last
               )""",
            [(c.owner, c.live, c.file, c.offset) for c in rows.owner_changes],
        )
        self._recounts.update(
            file
            for (file,) in self._each(
                f"""SELECT file FROM _passages WHERE file = ? AND owner = ? AND offset < ?
                    AND kind IN {passages.MESSAGES} LIMIT 1""",
                rows.counted,
            )
        )
        for owner in rows.versioned:
            versions: list[Any] = db.execute(
                "SELECT id, kind FROM _passages WHERE file = ? AND owner = ? AND live ORDER BY id",
                owner,
            ).fetchall()
            if len(versions) > 1:
                hidden = [(key,) for key in passages.superseded(versions)]
                db.executemany("UPDATE _passages SET live = 0 WHERE id = ?", hidden)
        self._texts += [
            (passage.id + passage.tier * scores.ROWS_A_TIER, *text)
            for passage, text in zip(rows.passages, rows.texts, strict=True)
            if text
        ]
        self._text_size += sum(passage.length for passage in rows.passages)
        if self._text_size > _TEXT_A_SEGMENT:
            self._index_words()

    def _index_words(self) -> None:
        self._texts.sort()  # FTS5 writes a segment at each row that is out of order
        # Merging as it goes is for appends. Large segments wait until there are many.
        is_large = self._text_size > _TEXT_A_SEGMENT // 4
        if is_large:
            self._db.execute(_SET_AUTOMERGE, (0,))
        self._each("INSERT INTO _words (rowid, text, others) VALUES (?, ?, ?)", self._texts)
        if is_large:
            self._db.execute(_SET_AUTOMERGE, (_AUTOMERGE,))
        self._texts, self._text_size = [], 0

    def finish(self) -> None:
        self._each(
            "UPDATE _sessions SET messages = messages - ?2 WHERE file = ?1", self._recounts.items()
        )
        slugs = list(zip(self._projects))
        self._each("DELETE FROM _projects WHERE slug = ?", slugs)
        self._each(
            "INSERT INTO _projects SELECT slug, cwd, name, tenant_id FROM projects WHERE slug = ?",
            slugs,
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
