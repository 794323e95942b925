"""File events for a fixed set of folders.

watchfiles' recursive mode would spend a kernel watch on every folder under `worktrees/`, so
each folder that can hold a log is watched by itself.
"""

import os
import queue
import threading

# watchfiles.watch() starts watching only at its first step, and we must know when that is.
from watchfiles._rust_notify import RustNotify

_STEP_MS = 3
_LONGEST_BATCH_MS = 10

Inbox = queue.SimpleQueue[tuple["Feed", set[str] | None]]
"""Changed paths from a feed. None means that it lost track."""


class Feed:
    """Is watching once it is made. OSError if the kernel has no watches left."""

    def __init__(self, folders: set[str], inbox: "Inbox") -> None:
        self._stop = threading.Event()
        notify = self._watch(folders)
        self._thread = threading.Thread(target=self._run, args=(notify, inbox), daemon=True)
        self._thread.start()

    @staticmethod
    def _watch(folders: set[str]) -> RustNotify:
        while True:
            present = [folder for folder in folders if os.access(folder, os.R_OK | os.X_OK)]
            try:
                return RustNotify(present, False, False, 0, False, False)
            except (FileNotFoundError, PermissionError):
                if all(os.access(folder, os.R_OK | os.X_OK) for folder in present):
                    raise

    def _run(self, notify: RustNotify, inbox: "Inbox") -> None:
        with notify:
            while not self._stop.is_set():
                try:
                    found = notify.watch(_LONGEST_BATCH_MS, _STEP_MS, 0, self._stop)
                except (OSError, RuntimeError):
                    inbox.put((self, None))
                    return
                if not isinstance(found, str):
                    inbox.put((self, {path for _, path in found}))

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
