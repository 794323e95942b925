"""One thread keeps the leases of all idle writers of a process alive."""

import os
import threading
import time
import weakref
from contextlib import suppress
from typing import Protocol

from namzu_store.log import lease


class Holder(Protocol):
    @property
    def closed(self) -> bool: ...

    def renew(self) -> None: ...


class _Renewer:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._guard = threading.RLock()
        self._holders: weakref.WeakSet[Holder] = weakref.WeakSet()
        self._thread: threading.Thread | None = None

    def keep(self, holder: Holder) -> None:
        with self._guard:
            self._holders.add(holder)
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="namzu-leases", daemon=True)
                thread.start()
                self._thread = thread

    def _run(self) -> None:
        has_holders = True
        while has_holders:  # it sleeps first, so that it outlasts writers that come and go
            time.sleep(min(1.0, lease.TERM / 10))
            has_holders = self._round()

    def _round(self) -> bool:
        with self._guard:
            holders = [holder for holder in self._holders if not holder.closed]
            if not holders:
                self._thread = None
        for holder in holders:
            with suppress(OSError, MemoryError):  # the next round tries again
                holder.renew()
        return bool(holders)


keep = _Renewer().keep
