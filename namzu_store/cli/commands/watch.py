"""`watch`: keep the index fresh, and follow imports."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import click

from namzu_store import ImportReport, View, transfer
from namzu_store.cli import out_of_memory, terminal
from namzu_store.cli.followed import Followed, import_option
from namzu_store.cli.reports import import_summary, warn_of, warn_of_unknown
from namzu_store.cli.settings import Settings

_ROOM_FOR_A_THREAD = 16 << 20  # with less, a thread can fail before it can say so


def _start_thread(run: Callable[[], None]) -> threading.Thread:
    out_of_memory.require(_ROOM_FOR_A_THREAD)
    thread = threading.Thread(target=run, name="namzu-import", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise click.ClickException(
            f"out of memory, or at the limit of processes: {error}"
        ) from None
    return thread


class _Imports:
    """The imports of `watch --import`, a thread each."""

    def __init__(self, view: View, sources: Sequence[Followed], stop: threading.Event) -> None:
        self._stop = stop
        self._follows: list[Callable[[], None]] = []
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None
        for source, path in sources:
            reports = transfer.follow_source(view, source, path, stop=stop, wait=True)
            self._follows.append(partial(self._print, source, reports))
        if missing := [source for source, path in sources if not os.path.exists(path)]:
            terminal.note(f"Not found, and imported once they appear: {', '.join(missing)}.")

    def _print(self, source: str, reports: Iterable[ImportReport]) -> None:
        warned: set[object] = set()
        named: set[str] = set()
        try:
            for report in reports:
                if report.added or report.updated:
                    terminal.note(f"{source}: {import_summary(report)}")
                warn_of([problem for problem in report.unreadable if problem not in warned])
                warned = set(report.unreadable)
                new = {kind: count for kind, count in report.unknown.items() if kind not in named}
                warn_of_unknown(source, new)
                named.update(new)
        except BaseException as error:
            self._error = error
            self._stop.set()

    def __enter__(self) -> None:
        try:
            for follow in self._follows:
                self._threads.append(_start_thread(follow))
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        if self._error:
            raise self._error


@click.command()
@import_option
@click.pass_obj
def watch(settings: Settings, sources: list[Followed]) -> None:
    """Keep the index fresh until stopped. A home takes one watcher.

    \b
    Examples:
      namzu-index watch
      namzu-index watch --import
      namzu-index watch --import claude-code --import codex=/backup/codex
    """
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    imports = _Imports(settings.view(may_create=bool(sources)), sources, stop)
    with settings.store.watch() as watcher, imports:
        warn_of(settings.store.problems())
        terminal.note(f"Watching {settings.store.home}; Ctrl-C stops.")
        while not (stop.is_set() or watcher.wait(0.2)):
            pass
