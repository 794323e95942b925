"""Where the next import of a long session goes on. Only a cache: without it, all is read."""

import os
from contextlib import suppress

import msgspec
from msgspec import Struct

from namzu_store.format.chain import Head
from namzu_store.log import disk, layout
from namzu_store.transfer.recording.stored import REVISION, Stored

_WORTH_KEEPING = 64 << 10
_LARGEST = 16 << 20


class Position(Struct, array_like=True):
    """What the events so far mean for the next one."""

    is_prompted: bool = False
    is_inherited: bool = False
    is_summed: bool = False
    cost_by_model: dict[str, float] = {}


class Bookmark(Struct, array_like=True):
    """`stored` has only those records and calls whose events will be given again."""

    source_state: bytes
    position: Position
    stored: Stored
    revision: int = REVISION
    head: str = ""


def load(log: str, head: Head) -> Bookmark | None:
    """None unless the log still ends as that import left it."""
    found = last_saved(log)
    return found if found and found.head == head.sha256 else None


def last_saved(log: str) -> Bookmark | None:
    with disk.unless_unreadable(), suppress(ValueError):
        found = msgspec.msgpack.decode(disk.read(layout.bookmark(log), _LARGEST), type=Bookmark)
        return found if found.revision == REVISION else None
    return None


def can_wait(head: Head) -> bool:
    """Most sessions that are imported are over. If its file grows, it gets its bookmark then."""
    return head.end < 16 * _WORTH_KEEPING


def save(log: str, head: Head, bookmark: Bookmark | None) -> None:
    path = layout.bookmark(log)
    with suppress(OSError):  # a stale one is known by its head
        if bookmark and head.end >= _WORTH_KEEPING:
            bookmark.head = head.sha256
            disk.make_folder(layout.session_folder(log))
            disk.make_folder(os.path.dirname(path))
            disk.replace(path, [msgspec.msgpack.encode(bookmark)], durable=False)
        elif os.path.exists(path):
            disk.discard(path)
