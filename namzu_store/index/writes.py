"""The files of a home that this library changed, in any process, so that queries see them."""

import os
import threading
from collections import OrderedDict

from namzu_store import waiting
from namzu_store.index.build.changes import Scope
from namzu_store.log import notices

_REMEMBERED = 10_000


class Writes:
    def __init__(self, home: str) -> None:
        self.guard = threading.RLock()
        self.tick = self._forgotten = 0
        self._last: OrderedDict[str, int] = OrderedDict()
        self._sender, self._receiver = notices.Sender(home), notices.Receiver(home)
        self._is_receiving = False

    def note(self, path: str) -> None:
        """Tell every process of a change to a file or folder, named relative to the home."""
        waiting.has_changed_something()
        self.remind(path)
        self._sender.send(path)

    def remind(self, path: str) -> None:
        """Have this process look at it again."""
        with self.guard:
            self.tick += 1
            self._last[path] = self.tick  # never taken out, or Ctrl-C could lose the note before
            self._last.move_to_end(path)
            if len(self._last) > _REMEMBERED:
                self._forgotten = max(self._forgotten, self._last.popitem(last=False)[1])

    def latest(self) -> int:
        """The tick, with all that other processes have told of so far."""
        with self.guard:
            if self._is_receiving or self._receiver.has_news():
                was_cut_short, self._is_receiving = self._is_receiving, True
                paths = self._receiver.receive()
                for path in paths or ():
                    self.remind(path)
                if paths is None or was_cut_short:
                    self._forgotten = self.tick = self.tick + 1
                self._is_receiving = False
            return self.tick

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
    return _by_home.get(home) or _by_home.setdefault(home, Writes(home))


def _unlock_after_fork() -> None:
    for writes in _by_home.values():
        writes.guard = threading.RLock()


os.register_at_fork(after_in_child=_unlock_after_fork)
