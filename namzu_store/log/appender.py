"""The one writer of a log: its lock and lease, and appends that are whole or cut back.

Ctrl-C can strike between any two lines. So what was added is known by one value, `tip`, which
one assignment changes, and `flush` and `close` can be called again to finish their work.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import FileIO
from typing import TypeVar

import msgspec

from namzu_store.errors import ClosedError, NamzuError, SessionBusyError
from namzu_store.format import chain, drafts, ids
from namzu_store.format.chain import START, Draft, Head
from namzu_store.format.rules import NO_TURN, TurnMark
from namzu_store.log import disk, layout, lease, locks, renewer, scan
from namzu_store.waiting import Wait

T = TypeVar("T")

_FLUSH_AT = 1 << 20


class Tip(msgspec.Struct, frozen=True, gc=False):
    """The last line, and the turn that is active after it."""

    head: Head = START
    mark: TurnMark = NO_TURN


class Appender:
    """Make one with `open` or `create`. Its owner keeps threads from using it at once."""

    def __init__(self, path: str, session_id: str, *, durable: bool) -> None:
        self.path, self.session_id, self.durable = path, session_id, durable
        self.folder = layout.session_folder(path)
        # The SDK never writes annotations, and the lease in that folder is the session's.
        self._is_leased = not path.endswith(layout.ANNOTATIONS)
        self.tip = self.committed = Tip()
        self.gen = 1
        self.seen = lease.Top()
        self._forks = locks.forks
        self._files: list[FileIO] = []  # the first holds the lock
        self._fd = -1
        self._unwritten = 0, bytearray()  # with the offset at which the bytes belong
        self._writing = False
        self._temporary: str | None = None
        self._lease: lease.Lease | None = None
        self._lease_guard = threading.RLock()

    @classmethod
    def open(cls, path: str, session_id: str, *, durable: bool, wait: float) -> "Appender":
        """Lock a log, changing nothing. FileNotFoundError if it is gone."""
        patience = Wait(path, wait, is_brief=layout.session_id_of(path) is None)
        while True:
            self = cls(path, session_id, durable=durable)
            try:
                self._use(disk.open_to_append(path))
                locked = locks.try_lock(self._fd)
                self._look_at_lease()
                if locked and not self.seen.is_foreign:
                    found = os.fstat(self._fd)
                    if not os.path.samestat(found, os.stat(path)):
                        self.close()
                        continue  # it was repaired or restored meanwhile
                    if found.st_nlink > 1:  # its maker may have died before syncing the name
                        disk.sync_folder(os.path.dirname(path))
                    self._unwritten = found.st_size, bytearray()
                    return self
                if patience.is_over:
                    raise self._busy(self.seen.holder)
                self.close()
            except BaseException:
                self.close()
                raise
            patience.pause()

    @classmethod
    def holding(cls, path: str, session_id: str, wait: float, action: Callable[[], T]) -> T:
        """Keep writers out of a log during an action. Ctrl-C could cut a `finally` short."""
        self = None
        try:
            self = cls.open(path, session_id, durable=True, wait=wait)
            result = action()
            self.close()
        except BaseException:
            if self:
                self.close()
            raise
        return result

    @classmethod
    def create(cls, path: str, session_id: str, *, durable: bool) -> "Appender":
        """Start a log that nobody sees until `publish`."""
        self = cls(path, session_id, durable=durable)
        if not os.path.exists(path):  # a creation that was cut short may have left its lease
            self._look_at_lease()
        self._temporary = disk.temporary_beside(path)
        self._use(disk.create(self._temporary))
        locks.try_lock(self._fd)
        return self

    def _look_at_lease(self) -> None:
        if self._is_leased:
            self.seen = lease.top(self.folder)

    def _use(self, fd: int) -> None:
        self._files.append(FileIO(fd))
        self._fd = fd

    def _busy(self, holder: str | None) -> SessionBusyError:
        holder = holder or "another writer"
        return SessionBusyError(
            f"session {self.session_id} is held by {holder} ({self.path}); "
            "close that writer, or wait for it",
            session_id=self.session_id,
            holder=holder,
        )

    @property
    def head(self) -> Head:
        return self.tip.head

    @property
    def is_published(self) -> bool:
        return self._temporary is None

    def start_at(self, tip: Tip) -> None:
        self.tip = self.committed = tip

    def take_lease(self, *, lasting: bool) -> None:
        """A lasting lease is renewed in the background."""
        if not self._is_leased:
            self.gen = max(self.gen, self.head.gen)
            return
        fence = max(self.seen.fence, self.head.gen) + 1
        taken = lease.Lease(self.folder, fence, show=lasting)
        if not taken.acquire(self.seen):
            raise self._busy(lease.top(self.folder).holder)
        self._lease, self.gen = taken, fence
        if lasting:
            renewer.keep(self)

    def take_over(self, *, lasting: bool) -> None:
        """Take the lease and heal a torn tail."""
        self.take_lease(lasting=lasting)
        if (torn := self._unwritten[0] - self.head.end) > 0:
            self._heal(torn)

    def _heal(self, torn: int) -> None:
        self._check_ownership()
        end = self.head.end
        # It may be a whole record that lost only its newline, so it is kept.
        if kept := os.pread(self._fd, min(torn, chain.MAX_PAYLOAD * 2), end).strip(b"\0"):
            aside = layout.kept_aside(self.path, "torn", ids.new_id())
            disk.make_folders(os.path.dirname(aside), levels=2)
            disk.publish(aside, [kept])
        disk.truncate(self._fd, end)
        self._unwritten = end, bytearray()
        disk.sync(self._fd)
        record = drafts.record("log_repaired", truncatedBytes=torn, lastGoodSeq=self.head.seq)
        self.add([record], self.tip.mark)
        self.commit()

    def ready(self) -> None:
        """Raises unless this can append; takes the lease if it has not yet."""
        self.require_open()
        if self._lease is None and self._temporary is None:
            try:
                self.take_over(lasting=False)
            except BaseException:  # with half a lease, or a tail half healed, it cannot go on
                self.close()
                raise

    def add(self, records: Iterable[Draft], mark: TurnMark) -> None:
        """Chain records on, all or none. They are acknowledged only by `commit`."""
        head, (start, data) = self.tip.head, self._unwritten
        del data[head.offset + head.length - start :]  # of a call that was cut short
        for draft in records:
            line, head = chain.link(draft, head, self.session_id, self.gen)
            data += line
        self.tip = Tip(head, mark)
        if len(data) > _FLUSH_AT:
            self.flush()

    def flush(self, *, sync: bool = False) -> None:
        """Hand what was added to the OS. If that fails, go back to the last commit."""
        end, (start, data) = self.tip.head.end, self._unwritten
        try:
            written = self._check_ownership()
        except NamzuError:
            self.tip = self.committed
            self.close()
            raise
        try:
            self._writing = True
            disk.write(self._fd, data[written : end - start])
            if sync:
                disk.sync(self._fd)
        except OSError:
            self.cut_back()
            raise
        self._unwritten, self._writing = (end, bytearray()), False

    def commit(self) -> None:
        if self.tip is not self.committed:
            self.flush(sync=self.durable and self._temporary is None)
            self.committed = self.tip

    def require_open(self) -> None:
        if self._fd < 0 or self._forks != locks.forks:
            raise ClosedError(
                f"the writer of {self.path} is closed, or was opened before fork(); "
                "open the session again"
            )

    def _check_ownership(self) -> int:
        """Returns how many bytes a flush that was interrupted had written."""
        self.require_open()
        found = os.fstat(self._fd)
        written = found.st_size - self._unwritten[0]
        if self._lease:
            if not found.st_nlink:
                raise ClosedError(f"{self.path} was removed or replaced under its writer")
            if (written and not self._writing) or not self._lease.is_top():
                raise self._busy(lease.top(self.folder).holder)
        return written

    def cut_back(self) -> None:
        """After a failed sync the kernel may have dropped the pages, so they are never reused."""
        end = self.committed.head.end
        self.tip, self._unwritten, self._writing = self.committed, (end, bytearray()), False
        try:
            disk.truncate(self._fd, end)
            disk.sync(self._fd)
        except OSError:
            self.close()

    def publish(self, *, replacing: bool = False) -> None:
        """Give a created log its name. FileExistsError if another has it, unless `replacing`."""
        assert self._temporary is not None
        self.commit()
        if self.durable or replacing:
            disk.sync(self._fd)
        if replacing:
            disk.move(self._temporary, self.path)
        else:
            disk.link(self._temporary, self.path, durable=self.durable)
        if self._lease:  # file events name the path that was opened, so open the real one
            with suppress(OSError):  # else a watcher sees our appends only at its next scan
                self._use(disk.open_to_append(self.path))
        disk.discard(self._temporary)
        self._temporary = None

    def move_on(self, head: Head, swap: Callable[[], None]) -> None:
        """Go on in the log's successor, which ends with `head`, if `swap` puts that in place.

        Not a `with` block: Ctrl-C can keep a generator from resuming, and so leave the old file.
        """
        new = FileIO(disk.open_to_append(layout.successor(self.path)))
        self._files.append(new)

        def follow() -> None:
            is_in_place = not new.closed and os.path.samestat(
                os.fstat(new.fileno()), os.stat(self.path)
            )
            if is_in_place:
                self.start_at(Tip(head, self.tip.mark))
                self._fd, self._unwritten = new.fileno(), (head.end, bytearray())
            for file in self._files:
                if (file is new) != is_in_place and not file.closed:
                    locks.unlock(file.fileno())
                    file.close()
            self._files = [file for file in self._files if not file.closed]

        try:
            locks.try_lock(new.fileno())
            swap()
            follow()
        except BaseException:
            follow()
            raise

    def signature(self) -> int | None:
        """The file's, if it ends with our last commit."""
        found = None if self.closed or self._temporary else os.fstat(self._fd)
        return scan.signature(found) if found and found.st_size == self.committed.head.end else None

    def renew(self) -> None:
        with self._lease_guard:
            if self._lease and time.time() >= self._lease.renew_at:
                self._lease.renew()

    @property
    def forked(self) -> bool:
        return self._forks != locks.forks

    @property
    def closed(self) -> bool:
        return self._fd < 0 or self._forks != locks.forks

    def close(self) -> None:
        self._fd = -1
        if not self.forked:
            with self._lease_guard:
                if self._temporary:
                    disk.discard(self._temporary)
                if self._lease:
                    with suppress(OSError):  # it then runs out, as after a crash
                        self._lease.release()
                self._lease = self._temporary = None
            for file in self._files:
                if not file.closed:
                    locks.unlock(file.fileno())
        for file in self._files:
            file.close()
        self._files = []

    def __del__(self) -> None:
        try:
            if self._files or self._temporary:
                self.close()
        except Exception:  # at exit the modules that close() needs may be gone, and `suppress` too
            return
