"""The index's schema and version, and transactions that write it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from namzu_store.errors import warn

VERSION = 112  # raise it when the schema or what is derived changes; 1 is the SDK's
BUSY_TIMEOUT_MS = 2000
LONG_WAIT = 600.0
SHORT_WAIT = 3.0


def schema() -> str:
    package = os.path.dirname(os.path.dirname(__file__))
    installed, checkout = f"{package}/schema.sql", f"{os.path.dirname(package)}/schema.sql"
    with open(installed if os.path.exists(installed) else checkout, encoding="utf-8") as file:
        return file.read()


def version(db: apsw.Connection) -> int:
    """0 until it has been built."""
    return int(db.execute("PRAGMA user_version").get)


def is_current(db: apsw.Connection) -> bool:
    return version(db) == VERSION


def is_whole(db: apsw.Connection) -> bool:
    """Whether it has all that the schema creates."""
    wanted = re.findall(r"^CREATE (?:VIRTUAL |UNIQUE )?\w+ (\w+)", schema(), flags=re.M)
    return set(wanted) <= {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}


def start_afresh(db: apsw.Connection) -> None:
    """Empty the index inside the open transaction, so that readers keep the old rows."""
    objects = db.execute(
        """SELECT type, name FROM sqlite_schema
           WHERE type IN ('view', 'table') AND name NOT LIKE 'sqlite%'
           ORDER BY sql NOT LIKE 'CREATE VIRTUAL%'"""
    ).fetchall()
    for kind, name in objects:
        quoted = str(name).replace('"', '""')
        db.execute(f'DROP {kind!s} IF EXISTS "{quoted}"')
    db.execute(schema())
    db.execute(f"PRAGMA user_version = {VERSION}")


class _Waiting:
    """A busy handler. Waiting in Python keeps Ctrl-C working."""

    def __init__(self, db: apsw.Connection, patience: float) -> None:
        self._path, self._patience = db.filename, patience
        # With no rows to fall back on, nothing is faster than a builder that is at work.
        self._follows_builder = patience == SHORT_WAIT and not is_current(db)
        self._began = self._moved = time.monotonic()
        self._has_told = False

    def __call__(self, attempts: int) -> bool:
        time.sleep(min(0.001 * (attempts + 1), 0.02))
        now = time.monotonic()
        if self._follows_builder and time.time() - os.stat(f"{self._path}-wal").st_mtime < 0.1:
            self._moved = now
        if now - self._moved >= self._patience:
            return False
        if now - self._began > SHORT_WAIT + 1 and not self._has_told:
            self._has_told = True
            warn(f"waiting for another process that is writing the index {self._path}")
        return True


@contextmanager
def writing(db: apsw.Connection, patience: float) -> Iterator[None]:
    """A write transaction. After an exception the connection must be closed."""
    db.set_busy_handler(_Waiting(db, patience))
    db.execute("BEGIN IMMEDIATE")
    db.set_busy_timeout(BUSY_TIMEOUT_MS)
    yield
    db.execute("COMMIT")
