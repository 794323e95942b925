"""The threads of a command that runs until it is stopped."""

import threading
from collections.abc import Callable
from typing import Self

import click

from namzu_store import View, transfer
from namzu_store.cli import out_of_memory, terminal
from namzu_store.cli.reports import import_summary, warn_of, warn_of_unknown

_ROOM_FOR_A_THREAD = 16 << 20  # with less, a thread can fail before it can say so


class Background:
    """A thread that fails sets `stop`, and its error is raised when the block ends."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None

    def start(self, work: Callable[..., None], *arguments: object) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self._error = error
                self._stop.set()

        out_of_memory.require(_ROOM_FOR_A_THREAD)
        thread = threading.Thread(target=run, name="namzu-background", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            raise click.ClickException(
                f"out of memory, or at the limit of processes: {error}"
            ) from None
        self._threads.append(thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:  # also those that are added meanwhile
            thread.join()
        if self._error:
            raise self._error


def keep_importing(
    view: View, source: transfer.SourceName, path: str, stop: threading.Event
) -> None:
    """Tells of each problem once."""
    warned: set[object] = set()
    named: set[str] = set()
    for report in transfer.follow_source(view, source, path, stop=stop, wait=True):
        if report.added or report.updated:
            terminal.note(f"{source}: {import_summary(report)}")
        warn_of([problem for problem in report.unreadable if problem not in warned])
        warned = set(report.unreadable)
        new = {kind: count for kind, count in report.unknown.items() if kind not in named}
        warn_of_unknown(source, new)
        named.update(new)
