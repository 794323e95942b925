"""A cache that threads may share. It has no lock that Ctrl-C or `fork` could leave held."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Keeps the values that were put last: up to `room` by their sizes, and as much again."""

    def __init__(self, room: int) -> None:
        self._room, self._used = room, 0
        self._newer: dict[K, tuple[V, int]] = {}
        self._older: dict[K, tuple[V, int]] = {}

    def get(self, key: K) -> V | None:
        found = self._newer.get(key) or self._older.get(key)
        return found[0] if found else None

    def put(self, key: K, value: V, size: int = 1) -> None:
        self._used += size - self._newer.get(key, (value, 0))[1]
        if self._used > self._room:
            self._older, self._newer, self._used = self._newer, {}, size
        self._newer[key] = value, size

    def clear(self) -> None:
        self._older, self._newer, self._used = {}, {}, 0
