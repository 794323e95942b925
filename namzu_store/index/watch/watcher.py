"""Keeps the index fresh as files change. Events are hints; a rescan now and then is the truth."""

import os
import queue
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from namzu_store.errors import RefusedError, StorageError, warn
from namzu_store.index.keeper import ASK, WATCHER_LOCK, Index
from namzu_store.index.watch import feed
from namzu_store.index.watch.feed import Feed, Inbox
from namzu_store.log import disk, layout, locks, scan, threads
from namzu_store.log.workers import WorkerDiedError
from namzu_store.values import scrub

_RESCAN_SECONDS = 30.0
_RESCAN_SHARE = 0.005  # of one core, at most
_POLL_SECONDS = 1.0
_RECENT_FOLDERS = 512
_FLOOD = 4000  # this many paths at once and the kernel may have dropped some
_FILES = (layout.LOG, layout.TOMBSTONE, layout.ANNOTATIONS, layout.PROJECT_FILE)
_PASSING = (OSError, MemoryError, StorageError, WorkerDiedError)

Identity = tuple[int, int]
"""A device and an inode: a folder that was replaced under its name needs a new watch."""


def _identity(path: str) -> Identity | None:
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return found.st_dev, found.st_ino


def _scope_of(home: str, path: str) -> str | None:
    """The file or folder to look at again for an event, if it can matter."""
    relative = layout.relative(home, path)
    parts = layout.unsheltered(relative).split("/")
    if not path.startswith(f"{home}/") or parts[0] != layout.PROJECTS:
        return None
    if len(parts) <= 2:
        return scrub(relative)
    if parts[2] in (layout.PROJECT_FILE, layout.OURS):
        return "/".join(parts[:3])
    # A recursive watch also reports workspaces and side files, whatever their names.
    nested = set(parts[3::2]) <= {layout.SUBAGENTS}
    return relative if nested and all(map(layout.match_session_entry, parts[2::2])) else None


class WatchThread:
    """Keeps the index fresh from a background thread until it is closed."""

    def __init__(self, index: Index) -> None:
        self._index, self._home = index, index.home
        self._pid, self._recursive = os.getpid(), feed.RECURSIVE
        self._inbox: Inbox = queue.SimpleQueue()
        self._started, self._synced = threading.Event(), threading.Event()
        self._stop, self._stopped = threading.Event(), threading.Event()
        self._error: BaseException | None = None
        self._warned: set[str] = set()
        # A feed cannot take in a new folder, and making one for a whole home is slow. So new
        # folders get a small second feed, which joins the first once it is large.
        self._feeds: dict[str, Feed] = {}
        self._watched: dict[str, Identity] | None = None  # None: the feeds must be made anew
        self._recent: dict[str, Identity] = {}
        self._tops: list[Identity | None] = []
        self._asks: dict[str, set[Feed]] = {}
        self._rescan_at = self._pause = 0.0
        self._locks: list[int] = []
        self._markers = ""
        # Only the thread takes and frees the lock, since Ctrl-C never interrupts it. The first
        # sync can be long, so it runs here, where Ctrl-C does.
        running: list[threading.Thread] = []
        try:
            with disk.reporting("watch", self._home):
                disk.make_folder(self._home)
                running.append(threads.start("namzu-watch", self._run))
                self._started.wait()
                self.wait(0)
                index.sync()
            self._synced.set()
        except BaseException:
            self._stop.set()
            self._synced.set()
            if running:
                self._stopped.wait()
            raise

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the watcher has stopped by then. Raises what stopped it, if it failed."""
        if os.getpid() != self._pid:  # a forked child has neither the thread nor the lock
            return True
        stopped = self._stopped.wait(timeout)
        if stopped and (error := self._error):
            self._error = None
            raise error
        return stopped

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._stop.set()
            self.wait()

    def _run(self) -> None:
        try:
            try:
                self._watch_all()
                self._started.set()
                self._synced.wait()
                self._rescan_at = time.monotonic() + self._pause
                while not self._stop.is_set():
                    self._try_step()
            finally:
                self._unlock()
                self._close_feeds()
        except BaseException as error:
            self._error = error
        finally:
            self._stopped.set()
            self._started.set()

    def _try_step(self) -> None:
        try:
            self._step()
        except _PASSING as error:
            # Events were lost, and what counts as watched may not be.
            self._watched, self._rescan_at = None, 0
            self._warn(f"the watcher will try again: {str(error) or 'out of memory'}")
            self._stop.wait(_POLL_SECONDS)
        else:
            if self._feeds:
                self._warned.clear()

    def _warn(self, message: str) -> None:
        """Once, while the trouble lasts."""
        with suppress(MemoryError):  # the next attempt tells
            if message not in self._warned:
                warn(scrub(message))
                self._warned.add(message)

    def _unlock(self) -> None:
        while self._locks:
            locks.close(self._locks.pop())

    def _close_feeds(self) -> None:
        while self._feeds:
            self._feeds.popitem()[1].close()

    def _lock(self, markers: str) -> None:
        self._unlock()
        with disk.reporting("write to", markers):
            disk.make_folder(markers)
            fd = os.open(f"{markers}/{WATCHER_LOCK}", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if not locks.try_lock(fd):
                raise RefusedError(f"another watcher already keeps {self._home}", reason="watched")
        except BaseException:
            locks.close(fd)
            raise
        self._locks, self._markers, self._watched, self._asks = [fd], markers, None, {}

    def _has_lock(self) -> bool:
        """Not if the index is another file now, or our lock file was moved or removed."""
        if not self._locks or layout.watch_folder(self._index.database.path) != self._markers:
            return False
        held = os.fstat(self._locks[0])
        return (held.st_dev, held.st_ino) == _identity(f"{self._markers}/{WATCHER_LOCK}")

    def _top_identities(self) -> list[Identity | None]:
        """No event need tell that these, or a folder above them, were swapped."""
        return [_identity(self._home), _identity(f"{self._home}/{layout.PROJECTS}")]

    def _changed_paths(self) -> set[str]:
        paths: set[str] = set()
        wait = 0.2
        while len(paths) < _FLOOD:
            try:
                feed, changed = self._inbox.get(timeout=wait)
            except queue.Empty:
                break
            if isinstance(changed, BaseException):
                raise changed
            wait = 0
            for path in changed:
                if path.startswith(f"{self._markers}/{ASK}"):
                    self._asks.setdefault(path, set()).add(feed)
                else:
                    paths.add(path)
        return paths

    def _step(self) -> None:
        paths = self._changed_paths()
        tops = self._top_identities()
        if tops != self._tops or self._home in paths:
            self._watched, self._rescan_at = None, 0
        if tops[0] is None:
            return  # were we to make the home again, `mv new home` would move `new` into it
        due = time.monotonic() >= self._rescan_at or len(paths) >= _FLOOD
        if due or not self._has_lock() or not self._index.database.exists():
            self._rescan()
        elif scope := {found for path in paths if (found := _scope_of(self._home, path))}:
            self._sync(scope)
        for marker, feeds in list(self._asks.items()):
            if feeds >= set(self._feeds.values()):
                disk.remove(marker)
                del self._asks[marker]
            elif _identity(marker) is None:
                del self._asks[marker]

    def _to_watch(self, scope: Iterable[str]) -> dict[str, Identity]:
        """The folders in a scope that need a watch of their own."""
        folders = scan.Scan(self._home).add(scope).folders
        if self._recursive:  # the home's takes in all but links, which only projects can be
            folders = [
                folder
                for folder in folders
                if folder.count("/") < 2 and os.path.islink(f"{self._home}/{folder}")
            ]
        return {name: found for name in folders if (found := _identity(f"{self._home}/{name}"))}

    def _sync(self, scope: set[str]) -> None:
        # An event for a folder's own name means that it came, went or was replaced.
        new = self._to_watch(
            path for path in scope if path.count("/") < 2 or not path.endswith(_FILES)
        )
        if new and (self._recursive or len(self._recent | new) > _RECENT_FOLDERS):
            self._watched = None
            self._rescan()
        else:
            self._index.sync(scope | self._watch_recent(new))

    def _watch_recent(self, new: dict[str, Identity]) -> set[str]:
        """Returns the folders to look in for what happened between the two feeds."""
        unseen: set[str] = set()
        while new:
            self._recent |= new
            unseen |= self._recent.keys()
            if not self._replace_feed("recent", self._recent):
                break
            new = dict(self._to_watch(self._recent).items() - self._recent.items())
        return unseen

    def _replace_feed(self, name: str, folders: Iterable[str]) -> bool:
        watched = {self._home, self._markers, *(f"{self._home}/{folder}" for folder in folders)}
        try:
            feed = Feed(watched, self._inbox, recursive=self._recursive)
        except OSError as error:
            self._warn(f"cannot watch {self._home} ({error}); scanning it instead")
            self._close_feeds()
            self._watched, self._rescan_at = None, time.monotonic() + _POLL_SECONDS
            return False
        old, self._feeds[name] = self._feeds.get(name), feed
        if old:
            old.close()
        # It cannot have seen the markers that are there, and its folders are about to be read.
        with suppress(FileNotFoundError):  # the next step takes the lock again
            for marker in (name for name in os.listdir(self._markers) if name.startswith(ASK)):
                self._asks.setdefault(f"{self._markers}/{marker}", set()).add(feed)
        return True

    def _watch_all(self) -> None:
        """Hold the lock and watch every folder. What came before is for a sync to find."""
        self._tops = self._top_identities()
        if not self._has_lock():
            self._lock(layout.watch_folder(self._index.database.path))
        started = time.thread_time()
        folders = self._to_watch([layout.PROJECTS])
        cost = 2 * (time.thread_time() - started)
        if self._watched is None or folders.items() - (self._watched | self._recent).items():
            self._recent = {}
            if self._replace_feed("home", folders):
                self._watched = folders
                if recent := self._feeds.pop("recent", None):
                    recent.close()
                late = self._to_watch([layout.PROJECTS]).items() - folders.items()
                self._watch_recent(dict(late))
        rare = max(_RESCAN_SECONDS, cost / _RESCAN_SHARE)
        self._pause = rare if self._feeds else _POLL_SECONDS + cost

    def _rescan(self) -> None:
        self._watch_all()
        self._index.sync()
        self._rescan_at = time.monotonic() + self._pause
