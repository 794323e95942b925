"""Imports again whenever a source's files change."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from namzu_store.api import arguments
from namzu_store.api.view import View
from namzu_store.errors import InvalidInputError, NotFoundError, warn
from namzu_store.log import threads
from namzu_store.model import ImportReport, PathLike
from namzu_store.transfer.importing import SourceName, existing_place, import_history, place_of

_LOOK_EVERY = 5.0
_IDLE_SHARE = 0.005


def follow_source(
    store: View,
    source: SourceName,
    path: PathLike | None = None,
    *,
    stop: threading.Event,
    wait: bool = False,
) -> Iterator[ImportReport]:
    """Import now and whenever the source's files change, and yield each import's report.

    Args:
        store: A store, or a tenant's view of one.
        source: One of `SOURCES`.
        path: A file or folder; by default, where that program keeps its history. A bundle has
            no default.
        stop: Set it, from any thread, to end the iteration.
        wait: If there is nothing at the path, wait until there is.

    Raises:
        NotFoundError: There is nothing at the path to begin with, and `wait` is not set.
    """
    arguments.instance(store, View, "the store")
    if not hasattr(stop, "is_set"):
        raise InvalidInputError(f"stop must be a threading.Event, not {stop!r:.60}")
    return _following(store, source, (place_of if wait else existing_place)(source, path), stop)


def _following(
    store: View, source: SourceName, path: str, stop: threading.Event
) -> Iterator[ImportReport]:
    while not stop.is_set():
        with suppress(FileNotFoundError, NotFoundError):
            yield import_history(store, source, path)
            look_at = 0.0
            for has_changed in _changes(path, stop):
                # Events are hints, so it also looks without one: rarely, if that takes long.
                if has_changed or time.monotonic() >= look_at:
                    began = time.thread_time()
                    report = import_history(store, source, path)
                    is_idle = not (report.added or report.updated)
                    look_at = (
                        time.monotonic() + is_idle * (time.thread_time() - began) / _IDLE_SHARE
                    )
                    yield report
        stop.wait(1)


def _changes(path: str, stop: threading.Event) -> Iterator[bool]:
    """True after file events, and False after some seconds without."""
    import watchfiles

    threads.require_room()  # watchfiles aborts if its own thread cannot start
    try:
        for events in watchfiles.watch(
            path,
            watch_filter=None,
            stop_event=stop,
            debounce=1000,
            rust_timeout=int(_LOOK_EVERY * 1000),
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield bool(events)
    except FileNotFoundError:
        raise
    except OSError as error:
        warn(f"cannot watch {path} ({error}); looking at it from time to time instead")
        while not stop.wait(_LOOK_EVERY):
            yield False
