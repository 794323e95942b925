"""The SDK's lease: the highest `lease.<fence>.json` in a session's folder says who may append."""

import os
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
_OURS = "namzu-store@"


class _Body(msgspec.Struct, rename="camel"):
    holder: str = ""
    expires_at: float = 0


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


def _fence_of(name: str) -> int:
    digits = name[6:-5]
    is_fence = name.startswith("lease.") and name.endswith(".json") and digits.isdecimal()
    return int(digits) if is_fence else 0


def top(folder: str) -> Top:
    try:
        names = tuple(os.listdir(folder))
    except OSError as error:
        disk.raise_if_passing(error)
        return Top()
    fence = max(map(_fence_of, names), default=0)
    try:
        body = msgspec.json.decode(disk.read(layout.lease_file(folder, fence), 65536), type=_Body)
    except (OSError, ValueError, RecursionError) as error:
        disk.raise_if_passing(error)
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
    """One fence of ours. Lease files are not synced: after a power cut nobody holds anything."""

    def __init__(self, folder: str, fence: int, *, show: bool) -> None:
        self.folder, self.fence, self._show = folder, fence, show
        self.renew_at = 0.0
        self._released: str | None = None
        self._file = layout.lease_file(folder, fence)
        self._next = layout.lease_file(folder, fence + 1)

    def acquire(self, seen: Top) -> bool:
        if not seen.names:
            disk.make_folder(self.folder)
        body = self._fresh_body()
        if not self._link(self._file, body):
            return False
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
        if not self.is_top():
            return
        try:  # the last release's file says the same, and a link is cheaper than a new file
            disk.link(self._released or "", self._next, durable=False)
        except OSError:
            if not self._link(self._next, _Body()):
                return
        self._copy_for_people(_Body())

    def _fresh_body(self) -> _Body:
        holder = f"{_OURS}{os.uname().nodename}:{os.getpid()}"
        return _Body(holder, int((time.time() + TERM) * 1000))

    def _renewed(self, body: _Body) -> None:
        self.renew_at = body.expires_at / 1000 - TERM / 2

    def _link(self, path: str, body: _Body) -> bool:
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
        path = layout.lease_copy(self.folder)
        with suppress(OSError):
            disk.remove(path)  # ext4 would flush the data before a rename over the old copy
            disk.replace(path, [values.dumps(copy)], durable=False)

    def _sweep(self, names: tuple[str, ...]) -> None:
        """Lowest first, which `is_top` relies on."""
        for fence in sorted(map(_fence_of, names)):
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
