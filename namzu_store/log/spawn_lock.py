"""Keeps a backup from seeing one half of a spawn, which only shares the home's lock."""

import os
from contextlib import AbstractContextManager, nullcontext

from namzu_store.log import disk, layout, locks


def shared(home: str) -> AbstractContextManager[None]:
    disk.make_folder(folder := _folder(home))
    return locks.holding(folder, shared=True)


def exclusive(home: str) -> AbstractContextManager[None]:
    """A read-only home may have nothing to lock, and then has no spawns."""
    if os.access(home, os.W_OK):
        disk.make_folder(_folder(home))
    return locks.holding(_folder(home)) if os.path.isdir(_folder(home)) else nullcontext()


def _folder(home: str) -> str:
    return os.path.dirname(layout.place_hint(home, ""))
