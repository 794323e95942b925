"""Runs the viewer, and keeps what it shows fresh."""

import signal
import threading
import time
import webbrowser
from collections.abc import Callable
from functools import partial

import click

from namzu_store import NamzuError, View, transfer
from namzu_store.cli import extras, terminal
from namzu_store.cli.background import Background, keep_importing
from namzu_store.render.text import flat

_LOOK_EVERY = 1.0
_IDLE_SHARE = 0.01


def _repeat(work: Callable[[], None], what: str, stop: threading.Event) -> None:
    """A full disk or a bad file is told of once, and is no reason to take the pages away."""
    told = None
    while not stop.is_set():
        began = time.thread_time()
        try:
            work()
            told = None
        except NamzuError as error:
            if str(error) != told:
                terminal.note(flat(f"warning: cannot {what}: {error}"))
            told = str(error)
        stop.wait(min(60, max(_LOOK_EVERY, (time.thread_time() - began) / _IDLE_SHARE)))


def _keep_fresh(view: View, background: Background, imports: bool, stop: threading.Event) -> None:
    followed: set[tuple[transfer.SourceName, str]] = set()

    def follow_new_sources() -> None:
        for source, path in set(transfer.remembered_sources(view)) - followed:
            followed.add((source, path))
            work = partial(keep_importing, view, source, path, stop)
            background.start(_repeat, work, f"import from {path}", stop)

    # Not a watcher: a home takes only one, and the user's own must be free to start at any time.
    background.start(_repeat, view.refresh, "refresh the index", stop)
    if imports:
        background.start(_repeat, follow_new_sources, "follow imports", stop)


def run(
    view: View, command: str, tz: str | None, port: int | None, *, opens: bool, imports: bool
) -> None:
    """`command` is how to run one on this home."""
    with extras.needing("web"):
        from namzu_store.web.server import Server
        from namzu_store.web.visit import Site
    server, stop = Server(Site(view, command, tz), port), threading.Event()

    def stop_server() -> None:
        stop.wait()
        server.stop()

    # The server takes these over while it runs, and raises them again when it has ended.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    click.echo(server.url())
    terminal.note("Whoever has this URL can read the history. Ctrl-C stops.")
    with Background(stop) as background:
        background.start(stop_server)
        _keep_fresh(view, background, imports, stop)
        if opens:  # a browser may not return until it is closed
            url = server.url(for_once=True)
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run()
