"""`watch`: keep the index fresh, and follow imports."""

import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import click

from namzu_store import ImportReport, View, transfer
from namzu_store.cli import out_of_memory, terminal
from namzu_store.cli.reports import import_summary, warn_of
from namzu_store.cli.settings import Settings
from namzu_store.dialects.sources import PROGRAMS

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

    def __init__(self, view: View, sources: Sequence[str], stop: threading.Event) -> None:
        self._stop = stop
        self._follows: list[Callable[[], None]] = []
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None
        for given in sources:
            source, _, path = given.partition("=")
            if source not in PROGRAMS:
                raise click.BadParameter(f"cannot watch {source!r}", param_hint="--import")
            reports = transfer.follow_source(view, source, path or None, stop=stop)
            self._follows.append(partial(self._print, source, reports))

    def _print(self, source: str, reports: Iterable[ImportReport]) -> None:
        warned: set[object] = set()
        try:
            for report in reports:
                if report.added or report.updated:
                    terminal.note(f"{source}: {import_summary(report)}")
                warn_of([problem for problem in report.unreadable if problem not in warned])
                warned = set(report.unreadable)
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
@click.option(
    "--import",
    "sources",
    multiple=True,
    metavar="SOURCE[=PATH]",
    help=f"Also import from a source ({', '.join(PROGRAMS)}) as its files change.",
)
@click.pass_obj
def watch(settings: Settings, sources: tuple[str, ...]) -> None:
    """Keep the index fresh until stopped. A home takes one watcher.

    \b
    Examples:
      namzu-index watch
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
