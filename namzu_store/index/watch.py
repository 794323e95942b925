"""Keeps the index fresh as files change. Events are hints; a rescan now and then is the truth."""

import logging
import os
import queue
import threading
import time
from contextlib import suppress
from typing import Self

from namzu_store.errors import RefusedError, StorageError
from namzu_store.format.values import scrub
from namzu_store.index.events import Feed, Inbox
from namzu_store.index.keeper import ASK, WATCHER_LOCK, Index
from namzu_store.log import disk, layout, locks, scan

_log = logging.getLogger("namzu_store")

_RESCAN_SECONDS = 30.0
_RESCAN_SHARE = 0.005  # of one core, at most
_POLL_SECONDS = 1.0
_RECENT_FOLDERS = 512
_FLOOD = 4000  # this many paths at once and the kernel may have dropped some


class Watcher:
    """Keeps the index fresh from a background thread until it is closed."""

    def __init__(self, index: Index) -> None:
        self._index, self._home = index, index.home
        self._inbox: Inbox = queue.SimpleQueue()
        self._stop = threading.Event()
        self._error: BaseException | None = None
        # A feed cannot take in a new folder, and making one for a whole home is slow. So new
        # folders get a small second feed, which joins the first once it is large.
        self._feeds: dict[str, Feed] = {}
        self._watched: dict[str, int] = {}
        self._recent: set[str] = set()
        self._asks: dict[str, set[Feed]] = {}
        self._rescan_at = 0.0
        self._locks: list[int] = []
        self._markers = ""
        try:
            self._rescan()
        except BaseException:
            self._release()
            raise
        self._thread = threading.Thread(target=self._run, name="namzu-watch", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the watcher has stopped by then. Raises what stopped it, if it failed."""
        self._thread.join(timeout)
        if error := self._error:
            self._error = None
            raise error
        return not self._thread.is_alive()

    def close(self) -> None:
        self._stop.set()
        self.wait()

    def _run(self) -> None:
        try:
            while not self._stop.is_set():
                try:
                    self._step()
                except StorageError as error:
                    _log.warning("%s; trying again", error)
                    self._rescan_at = 0
                    self._stop.wait(_POLL_SECONDS)
        except BaseException as error:
            self._error = error
        finally:
            self._release()

    def _release(self) -> None:
        self._close_feeds()
        while self._locks:
            locks.close(self._locks.pop())

    def _close_feeds(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].close()

    def _lock(self, markers: str) -> None:
        with disk.reporting("write to", markers):
            disk.make_folder(markers)
            fd = os.open(f"{markers}/{WATCHER_LOCK}", os.O_RDWR | os.O_CREAT, 0o600)
        if not locks.try_lock(fd):
            os.close(fd)
            raise RefusedError(f"another watcher already keeps {self._home}", reason="watched")
        while self._locks:
            locks.close(self._locks.pop())
        self._locks, self._markers, self._watched = [fd], markers, {}

    def _moved(self) -> bool:
        """Whether the index is another file now, or our lock file was removed."""
        markers = layout.watch_folder(self._index.database.path)
        return markers != self._markers or not os.fstat(self._locks[0]).st_nlink

    def _step(self) -> None:
        paths: set[str] = set()
        with suppress(queue.Empty):
            wait = 0.2
            while len(paths) < _FLOOD:
                feed, changed = self._inbox.get(timeout=wait)
                wait = 0
                if changed is None:
                    self._watched, self._rescan_at = {}, 0
                for path in changed or ():
                    if path.startswith(f"{self._markers}/{ASK}"):
                        self._asks.setdefault(path, set()).add(feed)
                    else:
                        paths.add(path)
        due = time.monotonic() >= self._rescan_at or len(paths) >= _FLOOD
        if due or self._moved() or not self._index.database.exists():
            self._rescan()
        elif scope := {found for path in paths if (found := self._scope_of(path))}:
            self._sync(scope)
        for marker, feeds in list(self._asks.items()):
            if feeds >= set(self._feeds.values()) or not os.path.exists(marker):
                disk.remove(marker)
                del self._asks[marker]

    def _scope_of(self, path: str) -> str | None:
        """The file or folder to look at again for an event, if it can matter."""
        relative = layout.relative(self._home, path)
        parts = relative.split("/")
        if not path.startswith(f"{self._home}/") or parts[0] != layout.PROJECTS:
            return None
        if len(parts) <= 2:
            return scrub(relative)
        if parts[2] in (layout.PROJECT_FILE, layout.OURS):
            return "/".join(parts[:3])
        if parts[-1] == layout.SUBAGENTS:
            return relative if layout.match_session_entry(parts[-2]) else None
        return relative if layout.match_session_entry(parts[-1]) else None

    def _identities(self, folders: list[str]) -> dict[str, int]:
        """By inode: a folder that was replaced under its name needs a new watch."""
        found = {}
        for folder in folders:
            with suppress(OSError):
                found[folder] = os.stat(f"{self._home}/{folder}").st_ino
        return found

    def _sync(self, scope: set[str]) -> None:
        # An event for a folder's own name means that it came, went or was replaced.
        folders = {
            path for path in scope if path.count("/") < 2 or "." not in path.rpartition("/")[2]
        }
        new = set(scan.Scan(self._home).add(folders).folders)
        if len(self._recent | new) > _RECENT_FOLDERS:
            self._watched = {}
            self._rescan()
            return
        while new:
            self._recent |= new
            if not self._replace_feed("recent", self._recent):
                break
            # Whatever happened between the two feeds is found by looking.
            scope |= self._recent
            new = set(scan.Scan(self._home).add(self._recent).folders) - self._recent
        self._index.sync(scope)

    def _replace_feed(self, name: str, folders: set[str]) -> bool:
        watched = {self._home, self._markers, *(f"{self._home}/{folder}" for folder in folders)}
        try:
            feed = Feed(watched, self._inbox)
        except (OSError, RuntimeError) as error:
            if self._feeds or not self._rescan_at:
                _log.warning("cannot watch %s (%s); scanning it instead", self._home, error)
            self._close_feeds()
            self._watched, self._rescan_at = {}, time.monotonic() + _POLL_SECONDS
            return False
        old, self._feeds[name] = self._feeds.get(name), feed
        if old:
            old.close()
        # It cannot have seen the markers that are there, and its folders are about to be read.
        with suppress(OSError):
            for marker in (name for name in os.listdir(self._markers) if name.startswith(ASK)):
                self._asks.setdefault(f"{self._markers}/{marker}", set()).add(feed)
        return True

    def _rescan(self) -> None:
        with disk.reporting("watch", self._home):
            disk.make_folder(self._home)
        if not self._locks or self._moved():
            self._lock(layout.watch_folder(self._index.database.path))
        started = time.thread_time()
        folders = self._identities(scan.whole_home(self._home).folders)
        cost = 2 * (time.thread_time() - started)
        known = self._watched.items() | self._identities(list(self._recent)).items()
        if not self._feeds or not self._watched or not folders.items() <= known:
            self._recent = set()
            if self._replace_feed("home", set(folders)):
                self._watched = folders
                if recent := self._feeds.pop("recent", None):
                    recent.close()
                if late := set(scan.whole_home(self._home).folders) - folders.keys():
                    self._sync(late)
        self._index.sync()
        pause = max(_RESCAN_SECONDS, cost / _RESCAN_SHARE) if self._feeds else _POLL_SECONDS + cost
        self._rescan_at = time.monotonic() + pause
