"""The API of `namzu_store` for asyncio: the same names, awaited.

Values and errors are those of `namzu_store`. What gives an iterator there gives an async one here.
"""

from namzu_store.aio.parts import (
    Archive,
    Delegation,
    Memory,
    Projects,
    Replays,
    SharedFolder,
    Threads,
    Workspaces,
)
from namzu_store.aio.store import Store, View, Watcher, open
from namzu_store.aio.writer import SessionWriter, Turn

__all__ = [
    "Archive",
    "Delegation",
    "Memory",
    "Projects",
    "Replays",
    "SessionWriter",
    "SharedFolder",
    "Store",
    "Threads",
    "Turn",
    "View",
    "Watcher",
    "Workspaces",
    "open",
]
