"""Indexes an import's finished sessions while the rest are still being read."""

from collections import deque

from namzu_store.index.keeper import Index

# In bytes of the source. A step is read in this process, and ends before the workers run dry.
_A_STEP = 16 << 20
_LARGEST_BACKLOG = 256 << 20


class Backlog:
    """The logs that are written and not yet indexed. What is left at the end takes a sync."""

    def __init__(self, index: Index) -> None:
        self._index, self._size = index, 0
        self._units: deque[tuple[list[str], int]] = deque()

    def add(self, logs: list[str], size: int) -> None:
        self._units.append((logs, size))
        self._size += size
        if self._size >= _LARGEST_BACKLOG:  # so many that all cores share in reading them
            self._index.sync(self._take(self._size))

    def step(self) -> bool:
        """Index some, if there are enough, and return whether it did."""
        return self._size >= _A_STEP and self._index.sync_if_free(self._take(_A_STEP))

    def _take(self, size: int) -> list[str]:
        taken, left = list[str](), self._size - size
        while self._size > left:
            logs, of_source = self._units.popleft()
            taken += logs
            self._size -= of_source
        return taken
