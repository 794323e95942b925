"""The files of a home that this process changed, so that its queries see them."""

import os
import threading
from collections import OrderedDict

from namzu_store.index.build.changes import Scope

_REMEMBERED = 10_000


class Writes:
    def __init__(self) -> None:
        self.guard = threading.RLock()
        self.tick = self._forgotten = 0
        self._last: OrderedDict[str, int] = OrderedDict()

    def note(self, path: str) -> None:
        """Takes a file or folder relative to the home."""
        with self.guard:
            self.tick += 1
            self._last[path] = self.tick  # never taken out, or Ctrl-C could lose the note before
            self._last.move_to_end(path)
            if len(self._last) > _REMEMBERED:
                self._forgotten = max(self._forgotten, self._last.popitem(last=False)[1])

    def since(self, tick: int) -> Scope:
        with self.guard:
            if tick < self._forgotten:
                return None
            paths = []
            for path in reversed(self._last):
                if self._last[path] <= tick:
                    break
                paths.append(path)
            return paths


_by_home: dict[str, Writes] = {}


def of(home: str) -> Writes:
    """Shared by all stores on the home."""
    return _by_home.setdefault(home, Writes())


def _unlock_after_fork() -> None:
    for writes in _by_home.values():
        writes.guard = threading.RLock()


os.register_at_fork(after_in_child=_unlock_after_fork)
