"""Commands that keep the index and the logs sound."""

import signal
import threading
import time
from collections.abc import Callable

import click

from namzu_store import SyncReport
from namzu_store.cli import terminal
from namzu_store.cli.common import Settings, dry_run_option, id_argument, json_option, progress_bar
from namzu_store.cli.terminal import counted


def _index(run: Callable[..., SyncReport], as_json: bool) -> None:
    began = time.monotonic()
    with progress_bar("Indexing") as progress:
        report = run(progress=progress)
    terminal.warn_of(report.problems)
    if as_json:
        terminal.print_json(report)
        return
    read = f"{counted(report.files_read, 'file')} ({report.bytes_read / 1e6:,.1f} MB)"
    took = time.monotonic() - began
    terminal.say(f"{counted(report.sessions, 'session')} indexed; read {read} in {took:.2f} s")


@click.command()
@json_option
@click.pass_obj
def rebuild(settings: Settings, as_json: bool) -> None:
    """Make the index anew from the logs. A damaged log is a warning, not a failure.

    \b
    Example:
      namzu-index rebuild
    """
    _index(settings.owner().rebuild, as_json)


@click.command()
@json_option
@click.pass_obj
def sync(settings: Settings, as_json: bool) -> None:
    """Index what changed. Commands that ask something do this by themselves.

    \b
    Example:
      namzu-index sync
    """
    _index(settings.owner().sync, as_json)


@click.command()
@click.option(
    "--import",
    "sources",
    multiple=True,
    metavar="SOURCE[=PATH]",
    help="Also import from claude-code, codex or legacy as its files change.",
)
@click.pass_obj
def watch(settings: Settings, sources: tuple[str, ...]) -> None:
    """Keep the index fresh until stopped. A home takes one watcher.

    \b
    Examples:
      namzu-index watch
      namzu-index watch --import claude-code --import codex=/backup/codex
    """
    from namzu_store.cli.transfer import Importing

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    importing = Importing(settings.view(may_create=bool(sources)), sources, stop)
    with settings.store.watch() as watcher, importing:
        terminal.warn_of(settings.store.problems())
        terminal.note(f"Watching {settings.store.home}; Ctrl-C stops.")
        while not (stop.is_set() or watcher.wait(0.2)):
            pass


@click.command()
@json_option
@click.pass_obj
def verify(settings: Settings, as_json: bool) -> None:
    """Read every log and spill again, and compare with the index.

    Exits with 1 if there is damage. A torn tail is listed, but is not damage.

    \b
    Example:
      namzu-index verify
    """
    with progress_bar("Verifying") as progress:
        problems = settings.owner().verify(progress=progress)
    damaged = any(problem.kind != "torn_tail" for problem in problems)
    if as_json:
        terminal.print_json(problems)
    else:
        for problem in problems:
            terminal.say(terminal.describe(problem))
        if not damaged:
            terminal.say("No damage found.")
    if damaged:
        raise SystemExit(1)


@click.command()
@id_argument
@dry_run_option
@json_option
@click.pass_obj
def repair(settings: Settings, id: str, dry_run: bool, as_json: bool) -> None:
    """Chain a damaged log's readable records anew. The original is kept aside.

    \b
    Example:
      namzu-index repair 4e383081 --dry-run
    """
    report = settings.owner().repair(id, dry_run=dry_run)
    if as_json:
        terminal.print_json(report)
    elif report.cause is None:
        terminal.say(f"{report.log_path} is intact; nothing to do.")
    else:
        terminal.say(f"{report.log_path}, {report.cause}")
        terminal.say(f"{'Would keep' if dry_run else 'Kept'} {counted(report.records, 'record')}.")
        if report.unreadable_lines:
            terminal.say(f"Unreadable lines: {', '.join(map(str, report.unreadable_lines))}")
        if report.original:
            terminal.say(f"The original is now {report.original}")
