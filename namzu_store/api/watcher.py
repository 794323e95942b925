"""A running watcher."""

from typing import TYPE_CHECKING, Self

from namzu_store import lazy
from namzu_store.api import arguments
from namzu_store.index.keeper import Index

if TYPE_CHECKING:
    from namzu_store.index.watch.watcher import WatchThread


class Watcher:
    """Keeps the index fresh from a background thread until it is closed. See `Store.watch`."""

    def __init__(self, index: Index) -> None:
        module = lazy.module("namzu_store.index.watch.watcher")
        self._thread: WatchThread = module.WatchThread(index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the watcher to stop, and return whether it has. Raises what made it fail.

        Args:
            timeout: The most seconds to wait.
        """
        return self._thread.wait(
            None if timeout is None else arguments.seconds(timeout, "the wait")
        )

    def close(self) -> None:
        """Stop watching."""
        self._thread.close()
