"""Tells other processes where a new session or note is, before any index has it.

Hints are not synced: whoever starts after a power cut walks the home.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from namzu_store.log import disk, layout, locks


def _open(path: str) -> int:
    flags = os.O_WRONLY | os.O_CREAT
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        disk.make_folder(os.path.dirname(path))
        return os.open(path, flags, 0o600)


def leave(home: str, key: str, log: str) -> None:
    """Call before the log, or the note in it, can be seen."""
    with open(_open(layout.place_hint(home, key)), "wb", buffering=0) as file:
        disk.write(file.fileno(), os.fsencode(layout.relative(home, log)) + b"\0")


def leave_ref(home: str, key: str) -> None:
    """Some session has taken the reference that this id comes from."""
    os.close(_open(layout.place_hint(home, f"{key}.ref")))


def has_ref(home: str, key: str) -> bool:
    return os.access(layout.place_hint(home, f"{key}.ref"), os.F_OK)


def read(home: str, key: str) -> str | None:
    """The log's path when the hint was left. "" for one that cannot be trusted, None for none."""
    try:
        name = os.fsdecode(disk.read(layout.place_hint(home, key), 65536).partition(b"\0")[0])
    except OSError as error:
        disk.raise_if_passing(error)
        return None
    is_inside = name.startswith(f"{layout.PROJECTS}/") and ".." not in name.split("/")
    return f"{home}/{name}" if is_inside else ""


def remove(home: str, key: str) -> None:
    disk.remove(layout.place_hint(home, key))


@contextmanager
def reserving(home: str, key: str) -> Iterator[None]:
    """Racing creators of one id take turns. They may be in different projects."""
    path = layout.place_hint(home, key)
    with disk.reporting("create", path):
        os.close(_open(path))
    with locks.holding(path):
        yield
