"""The SDK's lease: the highest `lease.<fence>.json` in a session's folder says who may append."""

import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from namzu_store import values
from namzu_store.dialects import times
from namzu_store.errors import SessionBusyError
from namzu_store.log import disk, layout, locks

TERM = 300.0
_TEMPORARY = ".lease-tmp-"
_FENCES_KEPT = 8
_STALE_TEMPORARY = 600
_COPY_SIZE = 256
_OURS = "namzu-store@"


class _Body(msgspec.Struct, rename="camel"):
    holder: str = ""
    expires_at: float = 0


_decode = msgspec.json.Decoder(_Body).decode
_find_fences = re.compile(r"/lease\.(\d+)\.json(?=/)").findall


class Top(NamedTuple):
    """The highest fence, with its holder if the lease is live, and what else the folder has."""

    fence: int = 0
    holder: str | None = None
    names: tuple[str, ...] = ()
    released: bool = False

    @property
    def is_foreign(self) -> bool:
        """Live, and another program's. Of our own writers the OS lock tells whether they live,
        whatever their host was called."""
        return self.holder is not None and not self.holder.startswith(_OURS)


def _fences(names: tuple[str, ...]) -> list[int]:
    return list(map(int, _find_fences("/".join(("", *names, "")))))


def _read(path: str) -> _Body | None:
    try:
        return _decode(disk.read(path, 65536))
    except (OSError, ValueError, RecursionError) as error:
        disk.raise_if_passing(error)
        return None


def top(folder: str) -> Top:
    try:
        names = tuple(os.listdir(folder))
    except OSError as error:
        disk.raise_if_passing(error)
        return Top()
    fence = max(_fences(names), default=0)
    if (body := _read(layout.lease_file(folder, fence))) is None:
        return Top(fence, None, names)
    live = body.holder and body.expires_at > time.time() * 1000
    return Top(fence, body.holder if live else None, names, body == _Body())


def remove_files(folder: str) -> None:
    """Only under the log's lock. The next fence is then counted on from the log."""
    for name in top(folder).names:
        if name.startswith("lease."):
            disk.remove(f"{folder}/{name}")


def is_file(folder: str, path: str) -> bool:
    return path.startswith((f"{folder}/lease.", f"{folder}/{_TEMPORARY}"))


def live_fence(log: str) -> int | None:
    """The fence of the writer that has a log now, if any has."""
    found = top(layout.session_folder(log))
    if found.holder is None or not (found.is_foreign or locks.is_held(log)):
        return None
    return found.fence


class Lease:
    """One fence of ours. Lease files are not synced: after a power cut nobody holds anything.

    A new file can cost as much as a synced append, so where an earlier one says the same, that
    is linked instead.
    """

    _last_claim: tuple[str, _Body] = "", _Body()  # of this process, on any session

    def __init__(self, folder: str, fence: int, *, show: bool) -> None:
        self.folder, self.fence, self._show = folder, fence, show
        self.renew_at = 0.0
        self._released: str | None = None
        self._file = layout.lease_file(folder, fence)
        self._next = layout.lease_file(folder, fence + 1)

    def acquire(self, seen: Top) -> bool:
        if not seen.names:
            disk.make_folder(self.folder)
        body, (source, last) = self._fresh_body(), Lease._last_claim
        is_recent = abs(body.expires_at - last.expires_at) < TERM * 1000 / 10
        if is_recent and last.holder == body.holder and _read(source) == last:
            body = last
        if not self._link(self._file, body, source if body is last else None):
            return False
        Lease._last_claim = self._file, body
        self._renewed(body)
        self._released = layout.lease_file(self.folder, seen.fence) if seen.released else None
        self._copy_for_people(body)
        with suppress(OSError):
            self._sweep(seen.names)
        return True

    def is_top(self) -> bool:
        # A rival links the next fence. Only after our term could that one be swept, with ours.
        if os.access(self._next, os.F_OK):
            return False
        return time.time() < self.renew_at or os.access(self._file, os.F_OK)

    def renew(self) -> None:
        if self.is_top():
            body = self._fresh_body()
            disk.replace(self._file, [values.dumps(body)], durable=False)
            self._renewed(body)
            self._copy_for_people(body)

    def release(self) -> None:
        if self.is_top() and self._link(self._next, _Body(), self._released):
            self._copy_for_people(_Body())

    def _fresh_body(self) -> _Body:
        holder = f"{_OURS}{os.uname().nodename}:{os.getpid()}"
        return _Body(holder, int((time.time() + TERM) * 1000))

    def _renewed(self, body: _Body) -> None:
        self.renew_at = body.expires_at / 1000 - TERM / 2

    def _link(self, path: str, body: _Body, saying_so: str | None) -> bool:
        if saying_so:
            with suppress(OSError):  # it may be gone, on another disk, or have too many names
                disk.link(saying_so, path, durable=False)
                return True
        with disk.staged(path, [values.dumps(body)], durable=False, prefix=_TEMPORARY) as file:
            try:
                disk.link(file, path, durable=False)
            except FileExistsError:
                return False
        return True

    def _copy_for_people(self, body: _Body) -> None:
        if not self._show:
            return
        copy = {
            "v": 1,
            "kind": "lease",
            "holder": body.holder or "released",
            "fence": self.fence if body.holder else self.fence + 1,
            "expiresAt": times.from_milliseconds(int(body.expires_at)),
        }
        with suppress(OSError):  # padded, so that one write covers all of the last
            disk.overwrite(layout.lease_copy(self.folder), values.dumps(copy).ljust(_COPY_SIZE))

    def _sweep(self, names: tuple[str, ...]) -> None:
        """Lowest first, which `is_top` relies on."""
        for fence in sorted(_fences(names)):
            if 0 < fence < self.fence - _FENCES_KEPT:
                disk.remove(layout.lease_file(self.folder, fence))
        for path in (
            f"{self.folder}/{n}" for n in names if n.startswith((_TEMPORARY, disk.TEMPORARY))
        ):
            if os.stat(path).st_mtime < time.time() - _STALE_TEMPORARY:
                disk.remove(path)


def require_no_writer(path: str) -> None:
    """Under the home's exclusive lock, none can come until that is released."""
    found = top(layout.session_folder(path))
    if locks.is_held(path) or found.is_foreign:
        holder, session_id = found.holder or "another writer", layout.session_id_of(path)
        message = f"session {session_id} is held by {holder} ({path}); close that writer first"
        raise SessionBusyError(message, session_id=session_id, holder=holder)
