"""A home's other indexes of ours, which erasing must reach too, and which may be any release's."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from functools import partial

import apsw

from namzu_store.index import location, tables
from namzu_store.index.keeper import Index
from namzu_store.log import contents, disk, layout, locks


def beside(index: Index) -> list[str]:
    """Only the home's own folder is listed, so the cost does not grow with its sessions."""
    home, own = index.home, index.database.location.file
    with disk.reporting("read", home):
        return [
            path
            for path in contents.files(home, os.path.isdir)
            if path != own
            and not path.endswith(("-wal", "-shm"))
            and not layout.is_disposable(layout.relative(home, path))
            and location.is_ours(path)
        ]


def _is_current(path: str) -> bool:
    with suppress(apsw.Error), closing(apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE)) as db:
        db.set_busy_timeout(tables.BUSY_TIMEOUT_MS)
        return tables.is_current(db)
    return False


def erase_from_all(index: Index, paths: Collection[str], remove_files: Callable[[], None]) -> None:
    """As `Index.erase`. Each index takes its words out while the logs still have them."""
    erase, foreign = partial(index.erase, paths, remove_files), []
    # Another index may know a project's log by the path that it had before a move.
    has_notes = any(path.endswith(layout.PROJECT_LOG) for path in paths)
    theirs = [*paths, layout.PROJECTS] if has_notes else paths
    with ExitStack() as stack:
        for path in beside(index):
            if _is_current(path):
                other = stack.enter_context(closing(Index(index.home, path)))
                erase = partial(other.erase, theirs, erase)
            else:
                foreign.append(path)
        erase()
    for path in foreign:  # last, or its release could build it again from what is yet to go
        with disk.reporting("remove", path), locks.holding(index.home):
            location.warn_of_discarding(path, "another release keeps it, and text was erased")
            location.remove_with_wal(path)
            disk.sync_folder(index.home)
