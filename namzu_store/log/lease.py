"""The SDK's lease: the highest `lease.<fence>.json` in a session's folder says who may append."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from namzu_store.format import ids, values
from namzu_store.log import disk, layout, locks

TERM = 300.0
_TEMPORARY = ".lease-tmp-"
_FENCES_KEPT = 8
_STALE_TEMPORARY = 600
_THIS_MACHINE = f"namzu-store@{os.uname().nodename}:"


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
    def is_local(self) -> bool:
        """Ours and from this machine, so that the OS lock tells whether the holder lives."""
        return self.holder is not None and self.holder.startswith(_THIS_MACHINE)


def _fence_of(name: str) -> int:
    digits = name[6:-5]
    is_fence = name.startswith("lease.") and name.endswith(".json") and digits.isdecimal()
    return int(digits) if is_fence else 0


def top(folder: str) -> Top:
    try:
        names = tuple(os.listdir(folder))
    except OSError:
        return Top()
    fence = max(map(_fence_of, names), default=0)
    try:
        body = msgspec.json.decode(disk.read(layout.lease_file(folder, fence), 65536), type=_Body)
    except (OSError, ValueError, RecursionError):
        return Top(fence, None, names)
    live = body.holder and body.expires_at > time.time() * 1000
    return Top(fence, body.holder if live else None, names, body == _Body())


def live_fence(log: str) -> int | None:
    """The fence of the writer that has a log now, if any has."""
    found = top(layout.session_folder(log))
    if found.holder is None or (found.is_local and not locks.is_held(log)):
        return None
    return found.fence


class Lease:
    """A claimed fence. Lease files are not synced: after a power cut nobody holds anything."""

    def __init__(self, folder: str, fence: int, *, show: bool) -> None:
        self.folder, self.fence, self._show = folder, fence, show
        self.renew_at = 0.0
        self._released: str | None = None
        self._file = layout.lease_file(folder, fence)
        self._next = layout.lease_file(folder, fence + 1)

    def claim(self, seen: Top) -> bool:
        if not seen.names:
            disk.make_folder(self.folder)
        body = self._fresh_body()
        if not self._link(self._file, body):
            return False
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
        self.renew_at = time.time() + TERM / 2
        return _Body(f"{_THIS_MACHINE}{os.getpid()}", int((time.time() + TERM) * 1000))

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
            "expiresAt": ids.from_milliseconds(int(body.expires_at)),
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
