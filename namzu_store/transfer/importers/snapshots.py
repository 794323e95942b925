"""Reads another program's live SQLite database, taking no lock and writing nothing.

Even a read-only connection writes to the `-shm` file, makes one where there is none, and holds
checkpoints back. So SQLite gets a file system that can only read, and indexes the WAL in its own
memory. What a lock would have prevented is noticed afterwards, and the read is done again.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote_to_bytes

import apsw

from namzu_store.errors import InvalidInputError
from namzu_store.transfer.importers import files

T = TypeVar("T")

_ATTEMPTS = 40
# Offsets and sizes, from sqlite.org/walformat.html.
_WAL_HEADER = 0, 32
_INDEX_HEADER = 0, 48
_INDEX_SALT = 32, 8
_CHECKPOINT_REACH = 128, 4


def _bytes_at(path: str, offset: int, size: int) -> bytes:
    """The WAL and its index come and go, and a missing one is as good as an empty one."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return b""
    try:
        return os.pread(descriptor, size, offset)
    finally:
        os.close(descriptor)


class _File:
    """The methods that SQLite needs for reading. No descriptor stays open between them."""

    def __init__(self, path: str) -> None:
        self._path = path

    def xRead(self, size: int, offset: int) -> bytes:
        return _bytes_at(self._path, offset, size)

    def xFileSize(self) -> int:
        with suppress(FileNotFoundError):
            return os.path.getsize(self._path)
        return 0

    def xSectorSize(self) -> int:
        return 4096

    def xDeviceCharacteristics(self) -> int:
        return 0

    def _do_nothing(self, *_: object) -> bool:
        return False

    xLock = xUnlock = xCheckReservedLock = xFileControl = xClose = _do_nothing


def _real_name(quoted: str) -> str:
    """SQLite sees names quoted, since not every path is text."""
    return os.fsdecode(unquote_to_bytes(quoted))


class _ReadOnlyFiles(apsw.VFS):
    def xFullPathname(self, name: str) -> str:
        return name

    def xAccess(self, pathname: str, flags: int) -> bool:
        with suppress(FileNotFoundError):
            return os.path.getsize(_real_name(pathname)) > 0
        return False

    def xOpen(self, name: Any, flags: list[int]) -> Any:
        flags[1] = apsw.SQLITE_OPEN_READONLY
        return _File(_real_name(name if isinstance(name, str) else name.filename()))

    def xDelete(self, filename: str, syncdir: bool) -> None:
        """SQLite would delete a WAL that it finds beside an empty database."""


_VFS_NAME = "namzu-read-only"
_VFS = _ReadOnlyFiles(_VFS_NAME, base="", maxpathname=16384)


def files_of(path: str) -> list[str]:
    """Those of which one changes whenever the database does."""
    return [path, f"{os.path.realpath(path)}-wal"]


def _overwrites(path: str) -> tuple[object, ...]:
    """Changes when a checkpoint begins or the WAL starts over, but not when the WAL grows."""
    return (
        files.signature_of(path),
        _bytes_at(f"{path}-wal", *_WAL_HEADER),
        _bytes_at(f"{path}-shm", *_INDEX_SALT),
        _bytes_at(f"{path}-shm", *_CHECKPOINT_REACH),
    )


@lru_cache(maxsize=2)
def _connection(path: str, state: object) -> apsw.Connection:
    """It sees the last commit before its first query. Kept, since that query reads all the WAL."""
    db = apsw.Connection(quote(os.fsencode(path)), apsw.SQLITE_OPEN_READONLY, _VFS_NAME)
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    db.execute("PRAGMA locking_mode = EXCLUSIVE")  # the mode that needs no -shm file
    db.execute("PRAGMA temp_store = MEMORY")
    return db


def read(path: str, query: Callable[[apsw.Connection], T]) -> T:
    """What `query` makes of the database as one commit left it. It may be called several times.

    Raises:
        InvalidInputError: The file is damaged, lacks a table, or would not hold still.
    """
    path = os.path.realpath(path)
    for attempt in range(_ATTEMPTS):
        before = _overwrites(path)
        commits = files.signature_of(f"{path}-wal"), _bytes_at(f"{path}-shm", *_INDEX_HEADER)
        try:
            found = query(_connection(path, (before, commits, os.getpid(), threading.get_ident())))
        except (apsw.Error, UnicodeDecodeError) as error:
            if _overwrites(path) == before:
                raise InvalidInputError(f"the database cannot be read: {error}") from None
        else:
            if _overwrites(path) == before:
                return found
        time.sleep(attempt * 0.002)
    raise InvalidInputError("the database kept changing while it was read; import again later")
