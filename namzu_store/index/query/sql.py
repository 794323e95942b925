"""Users' own SQL: read-only, and stopped when it takes too long."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import apsw

from namzu_store.errors import QueryError
from namzu_store.index import database, tables

Parameters = Sequence[Any] | Mapping[str, Any]

MAX_VALUE = 16 << 20
MAX_RESULT = 256 << 20
_READING = {apsw.SQLITE_SELECT, apsw.SQLITE_READ, apsw.SQLITE_RECURSIVE}
_DESCRIBING_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info"}
_FORBIDDEN_FUNCTIONS = {"load_extension", "fts3_tokenizer"}


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    allowed = (
        action in _READING
        or (action == apsw.SQLITE_FUNCTION and second not in _FORBIDDEN_FUNCTIONS)
        or (action == apsw.SQLITE_PRAGMA and first in _DESCRIBING_PRAGMAS)
        or (action == apsw.SQLITE_PRAGMA and (first, second) == ("data_version", None))  # FTS5
    )
    return apsw.SQLITE_OK if allowed else apsw.SQLITE_DENY


def run(
    index: apsw.Connection, query: str, parameters: Parameters, timeout: float
) -> list[dict[str, Any]]:
    """On a connection of its own, so that nothing a query does can outlast it."""
    with closing(_connect(index)) as db:
        db.set_busy_timeout(tables.BUSY_TIMEOUT_MS)
        db.execute("PRAGMA temp_store = FILE; SELECT 1 FROM _words LIMIT 0").fetchall()
        deadline = time.monotonic() + timeout
        db.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_VALUE)
        db.authorizer = _authorize
        db.set_progress_handler(lambda: time.monotonic() > deadline, 200)
        return _rows(db, query, parameters, timeout)


def _connect(index: apsw.Connection) -> apsw.Connection:
    if index.filename:
        return apsw.Connection(index.filename, flags=apsw.SQLITE_OPEN_READONLY)
    db = apsw.Connection(":memory:")  # a stand-in has no name to be opened by
    database.copy(index, db)
    return db


def _rows(
    db: apsw.Connection, query: str, parameters: Parameters, timeout: float
) -> list[dict[str, Any]]:
    rows, size, names, described = [], 0, [""], None
    try:
        cursor = db.execute(query, parameters or None)
        for row in cursor:
            if (description := cursor.get_description()) is not described:
                described, names = description, _distinct([name for name, _ in description])
            rows.append(dict(zip(names, row, strict=True)))
            size += 200 + sum(60 + (len(v) if isinstance(v, str | bytes) else 0) for v in row)
            if size > MAX_RESULT:
                raise QueryError(f"the result is larger than {MAX_RESULT >> 20} MiB; add a LIMIT")
    except apsw.InterruptError:
        raise QueryError(f"the query was stopped at its time limit of {timeout:g} s") from None
    except (apsw.AuthError, apsw.ReadOnlyError) as error:
        raise QueryError(f"SQL here is read-only: {error}") from None
    except (apsw.CorruptError, apsw.NotADBError, apsw.IOError, apsw.CantOpenError, apsw.FullError):
        raise
    except (apsw.Error, TypeError, ValueError, KeyError, OverflowError) as error:
        raise QueryError(f"the query failed: {error}") from None
    return rows


def _distinct(names: list[str]) -> list[str]:
    """Columns of one name, as a join gives, would overwrite each other in a dict."""
    taken: list[str] = []
    for name in names:
        choices = (name, *(f"{name}:{n}" for n in range(2, len(names) + 2)))
        taken.append(next(choice for choice in choices if choice not in taken))
    return taken


def public_tables() -> list[str]:
    return re.findall(r"^CREATE VIEW ([a-z]\w+)", tables.schema(), flags=re.M)


def public_schema() -> str:
    return "\n".join(re.split(r"^-- P\w+ \w+ -+$", tables.schema(), flags=re.M)[1:2]).strip()
