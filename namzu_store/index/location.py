"""Which file is our index, and the name that people open it by.

In a home that name is a link. The Namzu SDK renames its own file over `index.sqlite`, and
SQLite would replay a WAL of that name into it. Ours lies beside the link's target instead.
"""

import os
from typing import Literal, NamedTuple

import apsw

from namzu_store.errors import warn
from namzu_store.index.failures import IndexUnavailableError
from namzu_store.log import disk, layout

APPLICATION_ID = 0x4E5A5354  # "NZST"

_MAGIC = b"SQLite format 3\0"
_DATABASE_NAMES = (".sqlite", ".sqlite3", ".db", layout.INDEX_FILE)


class Location(NamedTuple):
    name: str
    file: str


def warn_of_discarding(path: str, why: str) -> None:
    warn(f"discarding the index {path}: {why}; it is built again from the logs")


def _owner(path: str) -> Literal["nobody", "us", "another", "garbage"]:
    if not os.path.exists(path):
        return "nobody"
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return "another"
    # Through SQLite: closing a plain file would drop this process's locks on it.
    file = apsw.VFSFile("", path, [apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_MAIN_DB, 0])
    try:
        header = file.xRead(100, 0)
    finally:
        file.xClose()
    if not header.startswith(_MAGIC):
        return "garbage" if header else "nobody"
    return "us" if int.from_bytes(header[68:72]) == APPLICATION_ID else "another"


def is_ours(path: str) -> bool:
    return _owner(path) == "us"


def _is_our_link(path: str) -> bool:
    return os.path.islink(path) and os.readlink(path) == layout.INDEX_FILE


def choose(home: str, given: str | None) -> Location:
    usual, beside, file = (
        f"{home}/{name}" for name in (layout.INDEX, layout.INDEX_BESIDE_SDK, layout.INDEX_FILE)
    )
    if given and given not in (usual, beside, file):
        return Location(given, given)
    if os.path.exists(home) and not os.access(home, os.W_OK):
        return Location(layout.cache_index(home), layout.cache_index(home))
    is_taken = os.path.lexists(beside) or (not _is_our_link(usual) and _owner(usual) == "another")
    name = beside if is_taken else usual
    if os.path.islink(name) and not _is_our_link(name):  # someone keeps it on another disk
        return Location(name, os.path.realpath(name))
    return Location(name, file)


def prepare(location: Location) -> bool:
    """Make the file ours, and return whether it is new. Call under its folder's lock."""
    name, file = location
    if name != file and not os.path.islink(name):
        _link(location)
    owner = _require_not_anothers(file)
    if owner == "garbage":
        warn_of_discarding(name, "it is not a database")
    if owner != "us":
        remove_with_wal(file)
        os.close(disk.create(file))
    return owner != "us"


def _require_not_anothers(path: str) -> str:
    owner = _owner(path)
    if owner == "another" or (owner == "garbage" and not path.endswith(_DATABASE_NAMES)):
        message = f"{path} is not an index of namzu-store; name another file"
        raise IndexUnavailableError(message, path=path, trouble="denied")
    return owner


def _link(location: Location) -> None:
    name, file = location
    owner = _require_not_anothers(name)
    if owner == "nobody" and name.endswith(f"/{layout.INDEX}"):
        remove_with_wal(file)  # whoever deleted the name meant the index
    elif owner == "garbage":
        warn_of_discarding(name, "it is not a database")
    elif owner == "us" and not os.path.exists(file):  # else it is a copy that followed the link
        warn_of_discarding(name, "another release made it")
    remove_with_wal(name)
    disk.symlink(layout.INDEX_FILE, name)


def remove_with_wal(path: str) -> None:
    for ending in ("", "-wal", "-shm"):
        disk.remove(path + ending)


def remove(location: Location) -> None:
    remove_with_wal(location.file)
    if _is_our_link(location.name):
        disk.remove(location.name)
