"""The public tables and the messages as Parquet, a batch at a time."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import apsw
import pyarrow
import pyarrow.parquet

from namzu_store import values
from namzu_store.api.queries import scope_of
from namzu_store.api.view import View
from namzu_store.dialects import text, times
from namzu_store.index.query import sql
from namzu_store.log import disk
from namzu_store.transfer.screening import Screen
from namzu_store.transfer.transcripts import entries_of

Batch = tuple[list[str], list[Any]]

_ROWS_A_BATCH = 20_000
_TEXT_A_BATCH = 32 << 20
_MESSAGE_COLUMNS = ["session_id", "seq", "message_id", "created_at", "role", "text", "body"]
_WHOLE_NUMBERS = {
    "depth", "turns", "messages", "tool_calls", "tool_errors", "tokens", "records", "number", "seq",
    "owner_version", "iteration", "through_seq", "turns_without_usage",
}  # fmt: skip
_TIME = pyarrow.timestamp("ms", tz="UTC")

_THEIR_SESSIONS = "SELECT id FROM sessions WHERE tenant_id = :tenant"
_THEIR_PROJECTS = "SELECT slug FROM projects WHERE tenant_id = :tenant"
# The first of these columns that a table has says whose a row is.
_TENANT_CONDITIONS = {
    "tenant_id": "tenant_id = :tenant",
    "session_id": f"session_id IN ({_THEIR_SESSIONS})",
    "child_id": f"child_id IN ({_THEIR_SESSIONS})",
    "project": f"project IN ({_THEIR_PROJECTS})",
    "log_path": f"""log_path IN (
        SELECT path FROM _files LEFT JOIN _sessions s USING (file)
        WHERE s.tenant_id = :tenant OR (s.file IS NULL AND _files.project IN ({_THEIR_PROJECTS}))
    )""",
}


def _type_of(column: str) -> Any:
    """By name, since a view's computed columns have no declared type."""
    if column in _WHOLE_NUMBERS or column.endswith("_tokens") or column.startswith("max_"):
        return pyarrow.int64()
    if column in ("archived", "damaged", "is_error", "inherited"):
        return pyarrow.bool_()
    if column in ("cost", "estimated_cost", "duration_ms"):
        return pyarrow.float64()
    return _TIME if column == "at" or column.endswith("_at") else pyarrow.string()


def _column(name: str, cells: list[Any]) -> Any:
    kind = _type_of(name)
    if kind == _TIME:
        spelled = (times.when(cell, "") for cell in cells)
        cells = [datetime.fromisoformat(time) if time else None for time in spelled]
    elif name == "value":  # an annotation's may be a number
        cells = [str(cell) for cell in cells]
    elif kind == pyarrow.bool_():
        cells = [None if cell is None else bool(cell) for cell in cells]
    return pyarrow.array(cells, kind)


def _write(folder: str, table: str, machine: str, batches: Iterable[Batch]) -> int:
    path, count, writer = f"{folder}/{table}/machine={machine}/part-0.parquet", 0, None
    with disk.reporting("write", path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with disk.staged(path, []) as temporary:
            for names, rows in batches:
                columns = [_column(name, [row[n] for row in rows]) for n, name in enumerate(names)]
                batch = pyarrow.table(columns, names=names)
                writer = writer or pyarrow.parquet.ParquetWriter(temporary, batch.schema)
                writer.write_table(batch)
                count += len(rows)
            if writer:
                writer.close()
            disk.move(temporary, path)
    return count


def _rows(db: apsw.Connection, table: str, tenant_id: str | None) -> Iterator[Batch]:
    """At least one batch, so that an empty table has its columns."""
    names = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    condition = "true"
    if tenant_id:
        condition, *_ = (where for name, where in _TENANT_CONDITIONS.items() if name in names)
    rows = db.execute(f'SELECT * FROM "{table}" WHERE {condition}', {"tenant": tenant_id})
    yield names, list(islice(rows, _ROWS_A_BATCH))
    while batch := list(islice(rows, _ROWS_A_BATCH)):
        yield names, batch


def _screened(batches: Iterable[Batch], screen: Screen, table: str) -> Iterator[Batch]:
    for names, rows in batches:
        columns = [n for n, name in enumerate(names) if _type_of(name) == pyarrow.string()]
        texts = {row[n] for row in rows for n in columns}  # most cells repeat an id or a name
        passed = {cell: screen.passed(cell, f"the table {table}") for cell in texts}
        if changed := {cell: shown for cell, shown in passed.items() if shown != cell}:
            rows = [[changed.get(cell, cell) for cell in row] for row in rows]
        yield names, rows


def _messages(store: View, screen: Screen) -> Iterator[Batch]:
    rows, size, after = [], 0, None
    while sessions := store.sessions(1000, after=after, children=True, archived=True):
        after = sessions[-1].cursor
        for session in sessions:
            for entry in entries_of(store, session):
                if body := screen.passed(entry.body, f"{session.id}#{entry.seq}"):
                    whole = values.dumps(body).decode()
                    words = values.scrub(text.words(body.get("content")))
                    names = (
                        values.scrub(str(name)) for name in (entry.message_id, body.get("role"))
                    )
                    rows.append(
                        (session.id, entry.seq, next(names), entry.ts, next(names), words, whole)
                    )
                    size += len(whole)
                if len(rows) >= _ROWS_A_BATCH or size >= _TEXT_A_BATCH:
                    yield _MESSAGE_COLUMNS, rows
                    rows, size = [], 0
    yield _MESSAGE_COLUMNS, rows


def export(store: View, folder: str, machine: str, screen: Screen) -> dict[str, int]:
    def write(db: apsw.Connection, table: str) -> int:
        rows = _rows(db, table, scope_of(store).tenant.id)
        return _write(folder, table, machine, _screened(rows, screen, table))

    store.refresh()
    counts = scope_of(store).home.query(
        lambda db: {table: write(db, table) for table in sql.public_tables()}
    )
    counts["messages"] = _write(folder, "messages", machine, _messages(store, screen))
    screen.warn()
    return counts
