"""File events for a fixed set of folders."""

import atexit
import errno
import os
import queue
import sys
import threading
from collections.abc import Collection

# watchfiles.watch() starts watching only at its first step, and we must know when that is.
from watchfiles._rust_notify import RustNotify, WatchfilesRustInternalError

from namzu_store.log import threads

RECURSIVE = sys.platform == "darwin"
"""FSEvents takes a whole tree as one watch, and fails with thousands of folders. inotify would
spend a watch on every folder under `worktrees/`, so there each folder is named by itself."""

_STEP_MS = 2
_LONGEST_BATCH_MS = 10

Inbox = queue.SimpleQueue[tuple["Feed", set[str] | BaseException]]
"""Changed paths from a feed, or the error that ended it."""


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _can_list(folder: str) -> bool:
    try:
        os.scandir(folder).close()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
    return True


def _watch(folders: Collection[str], recursive: bool) -> RustNotify:
    """Leaves out the folders that have gone or may not be read."""
    while True:
        try:
            return RustNotify(list(folders), False, False, 0, recursive, False)
        except (FileNotFoundError, PermissionError):
            present = list(filter(_can_list, folders))
            if len(present) == len(folders):
                raise
            folders = present
        except WatchfilesRustInternalError as error:
            raise OSError(str(error)) from error
        except UnicodeEncodeError as error:
            raise OSError(errno.EILSEQ, "its name is not UTF-8") from error


class Feed:
    """Is watching once it is made. OSError if the system has no watches or threads left."""

    def __init__(self, folders: set[str], inbox: "Inbox", *, recursive: bool) -> None:
        self._stop = threading.Event()
        # A recursive watch need not follow links, and reports real paths.
        self._real = {folder: os.path.realpath(folder) for folder in folders} if recursive else {}
        if real := set(self._real.values()):
            folders = {f for f in real if not any(_is_within(f, other) for other in real - {f})}
        threads.require_room()  # watchfiles aborts the process if its own thread cannot start
        notify = _watch(folders, recursive)
        try:
            self._thread = threads.start("namzu-events", lambda: self._run(notify, inbox))
        except BaseException:
            notify.close()
            raise
        # With watchfiles 1.0, a thread that is still in it when Python exits aborts the process.
        atexit.register(self.close)

    def _names_of(self, path: str) -> list[str]:
        return [
            folder + path[len(real) :]
            for folder, real in self._real.items()
            if _is_within(path, real)
        ] or [path]

    def _run(self, notify: RustNotify, inbox: "Inbox") -> None:
        try:
            with notify:
                while not self._stop.is_set():
                    found = notify.watch(_LONGEST_BATCH_MS, _STEP_MS, 0, self._stop)
                    if not isinstance(found, str):
                        paths = {name for _, path in found for name in self._names_of(path)}
                        inbox.put((self, paths))
        except WatchfilesRustInternalError as error:
            inbox.put((self, OSError(str(error))))
        except BaseException as error:
            inbox.put((self, error))

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        atexit.unregister(self.close)
