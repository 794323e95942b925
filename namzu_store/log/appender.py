"""The one writer of a log: its lock and lease, and appends that are whole or cut back."""

import os
import threading
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress

from namzu_store.errors import ClosedError, SessionBusyError
from namzu_store.format import chain, drafts, ids
from namzu_store.format.chain import START, Draft, Head
from namzu_store.log import disk, layout, lease, locks, scan

_FLUSH_AT = 1 << 20


class Appender:
    """Make one with `open` or `create`. Its owner keeps threads from using it at once."""

    def __init__(self, path: str, session_id: str, fd: int, *, durable: bool) -> None:
        self.path, self.session_id, self.durable = path, session_id, durable
        self.folder = layout.session_folder(path)
        self.head = self.committed = START
        self.gen = 1
        self.seen = lease.Top()
        self._fd = self._lock_fd = fd
        self._forks = locks.forks
        self._size = 0
        self._lines: list[bytes] = []
        self._unpublished: str | None = None
        self._lease: lease.Lease | None = None
        self._lease_guard = threading.Lock()

    @classmethod
    def open(cls, path: str, session_id: str, *, durable: bool, wait: float) -> "Appender":
        """Lock a log, changing nothing. FileNotFoundError if it is gone."""
        deadline, pause = time.monotonic() + wait, 0.0002
        while True:
            self = cls(path, session_id, disk.open_to_append(path), durable=durable)
            try:
                locked = locks.try_lock(self._fd)
                self.seen = lease.top(self.folder)
                if locked and (self.seen.holder is None or self.seen.is_local):
                    found = os.fstat(self._fd)
                    if not os.path.samestat(found, os.stat(path)):
                        self.close()
                        continue  # it was repaired or restored meanwhile
                    if found.st_nlink > 1:  # its maker may have died before syncing the name
                        disk.sync_folder(os.path.dirname(path))
                    self._size = found.st_size
                    return self
                if time.monotonic() >= deadline:
                    raise self._busy(self.seen.holder)
            except BaseException:
                self.close()
                raise
            self.close()
            time.sleep(pause)
            pause = min(pause * 1.5, 0.01)

    @classmethod
    def create(cls, path: str, session_id: str, *, durable: bool) -> "Appender":
        """Start a log that nobody sees until `publish`."""
        temporary = disk.temporary_beside(path)
        self = cls(path, session_id, disk.create(temporary), durable=durable)
        self._unpublished = temporary
        locks.try_lock(self._fd)
        return self

    def _busy(self, holder: str | None) -> SessionBusyError:
        holder = holder or "another writer"
        return SessionBusyError(
            f"session {self.session_id} is held by {holder} ({self.path}); "
            "close that writer, or wait for it",
            session_id=self.session_id,
            holder=holder,
        )

    def start_at(self, head: Head) -> None:
        self.head = self.committed = head

    def take_lease(self, *, lasting: bool) -> None:
        """A lasting lease is renewed in the background."""
        fence = max(self.seen.fence, self.head.gen) + 1
        claimed = lease.Lease(self.folder, fence, show=lasting)
        if not claimed.claim(self.seen):
            raise self._busy(lease.top(self.folder).holder)
        self._lease, self.gen = claimed, fence
        if lasting:
            _renewer.keep(self)

    def claim(self, *, lasting: bool) -> None:
        """Take the lease and heal a torn tail."""
        self.take_lease(lasting=lasting)
        if self._size > self.head.end:
            self._heal()

    def _heal(self) -> None:
        self._check_ownership()
        end, torn = self.head.end, self._size - self.head.end
        # It may be a whole record that lost only its newline, so it is kept.
        if kept := os.pread(self._fd, min(torn, chain.MAX_PAYLOAD * 2), end).strip(b"\0"):
            aside = layout.kept_aside(self.path, "torn", ids.new_id())
            disk.make_folders(os.path.dirname(aside), levels=2)
            disk.publish(aside, [kept])
        disk.truncate(self._fd, end)
        self._size = end
        disk.sync(self._fd)
        self.add([drafts.record("log_repaired", truncatedBytes=torn, lastGoodSeq=self.head.seq)])
        self.commit()

    def ready(self) -> None:
        """Raises unless this can append; takes the lease if it has not yet."""
        if self._fd < 0:
            self.require_open()
        if self._lease is None and self._unpublished is None:
            self.claim(lasting=False)

    def add(self, records: Iterable[Draft]) -> None:
        """Chain records on. They are acknowledged only by `commit`."""
        head = self.head
        for draft in records:
            line, head = chain.link(draft, head, self.session_id, self.gen)
            self._lines.append(line)
        self.head = head
        if head.offset - self._size > _FLUSH_AT:
            self.flush()

    def flush(self, *, sync: bool = False) -> None:
        """Hand what was added to the OS. If that fails, go back to the last commit."""
        data, self._lines = b"".join(self._lines), []
        try:
            self._check_ownership()
        except BaseException:
            self.head = self.committed
            self.close()
            raise
        try:
            disk.write(self._fd, data)
            if sync:
                disk.sync(self._fd)
        except BaseException:
            self._cut_back()
            raise
        self._size += len(data)

    def commit(self) -> None:
        if self.head is not self.committed:
            self.flush(sync=self.durable and self._unpublished is None)
            self.committed = self.head

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError(
                f"the writer of {self.path} is closed, or was opened before fork(); "
                "open the session again"
            )

    def _check_ownership(self) -> None:
        self.require_open()
        if self._lease:
            found = os.fstat(self._fd)
            if not found.st_nlink:
                raise ClosedError(f"{self.path} was removed or replaced under its writer")
            if found.st_size != self._size or not self._lease.is_top():
                raise self._busy(lease.top(self.folder).holder)

    def _cut_back(self) -> None:
        """After a failed sync the kernel may have dropped the pages, so they are never reused."""
        self.head, self._size = self.committed, self.committed.end
        try:
            disk.truncate(self._fd, self._size)
            disk.sync(self._fd)
        except OSError:
            self.close()

    def publish(self) -> None:
        """Give a created log its name. FileExistsError if another has it."""
        assert self._unpublished is not None
        self.commit()
        if self.durable:
            disk.sync(self._fd)
        disk.link(self._unpublished, self.path, durable=self.durable)
        temporary, self._unpublished = self._unpublished, None
        with suppress(OSError):
            if self._lease:  # file events name the path that was opened, so open the real one
                self._fd = disk.open_to_append(self.path)
            disk.remove(temporary)

    def signature(self) -> int | None:
        """The file's, if it ends with our last commit."""
        found = None if self.closed or self._unpublished else os.fstat(self._fd)
        return scan.signature(found) if found and found.st_size == self.committed.end else None

    def renew(self) -> None:
        with self._lease_guard, suppress(OSError):
            if self._lease and time.time() >= self._lease.renew_at:
                self._lease.renew()

    @property
    def closed(self) -> bool:
        return self._fd < 0 or self._forks != locks.forks

    def close(self) -> None:
        ours = not self.closed
        fd, self._fd = self._fd, -1
        if ours:
            with self._lease_guard, suppress(OSError):
                claimed, self._lease = self._lease, None
                if self._unpublished:
                    disk.remove(self._unpublished)
                if claimed:
                    claimed.release()
        if fd >= 0:
            locks.close(self._lock_fd)
            if fd != self._lock_fd:
                os.close(fd)

    def __del__(self) -> None:
        with suppress(Exception):  # at exit the modules that close() needs may be gone
            self.close()


class _Renewer:
    """One thread keeps the leases of all idle writers of a process alive."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._guard = threading.Lock()
        self._writers: weakref.WeakSet[Appender] = weakref.WeakSet()
        self._running = False

    def keep(self, writer: Appender) -> None:
        with self._guard:
            self._writers.add(writer)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="namzu-leases", daemon=True).start()

    def _run(self) -> None:
        while self._running_after_round():
            time.sleep(min(1.0, lease.TERM / 10))

    def _running_after_round(self) -> bool:
        with self._guard:
            writers = [writer for writer in self._writers if not writer.closed]
            self._running = bool(writers)
        for writer in writers:
            writer.renew()
        return bool(writers)


_renewer = _Renewer()
