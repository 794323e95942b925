"""`watch`: keep the index fresh, and follow imports."""

import os
import signal
import threading

import click

from namzu_store.cli import terminal
from namzu_store.cli.background import Background, keep_importing
from namzu_store.cli.followed import Followed, import_option
from namzu_store.cli.reports import warn_of
from namzu_store.cli.settings import Settings


@click.command()
@import_option
@click.pass_obj
def watch(settings: Settings, sources: list[Followed]) -> None:
    """Keep the index fresh until stopped. An index takes one watcher.

    \b
    Examples:
      namzu-index watch
      namzu-index watch --import
      namzu-index watch --import claude-code --import codex=/backup/codex
    """
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    view = settings.view(may_create=bool(sources))
    if missing := [source for source, path in sources if not os.path.exists(path)]:
        terminal.note(f"Not found, and imported once they appear: {', '.join(missing)}.")
    with settings.store.watch() as watcher, Background(stop) as background:
        for source, path in sources:
            background.start(keep_importing, view, source, path, stop)
        warn_of(settings.store.problems())
        terminal.note(f"Watching {settings.store.home}; Ctrl-C stops.")
        while not (stop.is_set() or watcher.wait(0.2)):
            pass
