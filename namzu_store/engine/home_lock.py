"""The lock on a whole home: exclusive for changes that span sessions, shared for what they
must not race. docs/contributing.md has the order of locks."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count

from namzu_store.log import disk, layout, locks

_READERS_PATIENCE = 2.0

_this_thread = threading.local()
os.register_at_fork(after_in_child=lambda: _this_thread.__dict__.clear())


class HomeLock:
    """A thread that has it gets it again at once.

    Nobody gets it while a change that a crash cut short is unfinished. `finish_change` is then
    called under the lock, and `tidy_up` after it. The block is told whether that happened.
    """

    def __init__(
        self, home: str, finish_change: Callable[[], None], tidy_up: Callable[[], None]
    ) -> None:
        self._home, self._folder = home, f"{home}/{layout.PROJECTS}"
        self._finish_change, self._tidy_up = finish_change, tidy_up

    def shared(self, let_go: Callable[[], object] = bool) -> AbstractContextManager[bool]:
        """`let_go` frees a log that the caller holds, and that an unfinished change may need."""
        return self._recovered(let_go, shared=True)

    def exclusive(self) -> AbstractContextManager[bool]:
        return self._recovered(bool, shared=False)

    def between_moves(self) -> AbstractContextManager[None]:
        """For a reader: no log moves during the block. A stopped process delays it only briefly."""
        is_held = self._home in _this_thread.__dict__.get("homes", ())
        if is_held or not os.access(self._folder, os.R_OK):
            return nullcontext()
        return locks.holding(self._folder, shared=True, patience=_READERS_PATIENCE)

    @contextmanager
    def _recovered(self, let_go: Callable[[], object], *, shared: bool) -> Iterator[bool]:
        held: set[str] = _this_thread.__dict__.setdefault("homes", set())
        if self._home in held:
            yield False
            return
        if not os.access(self._folder, os.F_OK):
            with disk.reporting("create", self._folder):
                disk.make_folders(self._folder, levels=2)
        for finished in count():
            with self._holding(held, shared=shared):
                if not os.access(layout.home_intent(self._home), os.F_OK):
                    yield bool(finished)
                    return
            let_go()
            with self._holding(held, shared=False):
                self._finish_change()
            self._tidy_up()

    @contextmanager
    def _holding(self, held: set[str], *, shared: bool) -> Iterator[None]:
        with locks.holding(self._folder, shared=shared):
            try:  # twice, since Ctrl-C can cut out one
                try:
                    held.add(self._home)
                    yield
                finally:
                    held.discard(self._home)
            finally:
                held.discard(self._home)
