"""Commands that bring history in and take it out."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import click

from namzu_store import ImportReport, View, transfer
from namzu_store.cli import terminal
from namzu_store.cli.common import Settings, dry_run_option, ids_argument, json_option, progress_bar
from namzu_store.cli.terminal import counted
from namzu_store.log import threads


def _summary(report: ImportReport) -> str:
    return (
        f"{counted(report.added, 'session')} added, {report.updated:,} updated, "
        f"{report.unchanged:,} unchanged; {counted(report.messages, 'new message')}; "
        f"{len(report.unreadable):,} unreadable"
    )


class Importing:
    """The imports of `watch --import`, a thread each."""

    def __init__(self, view: View, sources: Sequence[str], stop: threading.Event) -> None:
        self._stop = stop
        self._follows: list[Callable[[], None]] = []
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None
        for given in sources:
            source, _, path = given.partition("=")
            if source not in transfer.SOURCES or source == "bundle":
                raise click.BadParameter(f"cannot watch {source!r}", param_hint="--import")
            reports = transfer.follow_source(view, source, path or None, stop=stop)
            self._follows.append(partial(self._tell, source, reports))

    def _tell(self, source: str, reports: Iterable[ImportReport]) -> None:
        told: set[object] = set()
        try:
            for report in reports:
                if report.added or report.updated:
                    terminal.note(f"{source}: {_summary(report)}")
                terminal.warn_of([problem for problem in report.unreadable if problem not in told])
                told = set(report.unreadable)
        except BaseException as error:
            self._error = error
            self._stop.set()

    def __enter__(self) -> None:
        try:
            for follow in self._follows:
                self._threads.append(threads.start("namzu-import", follow))
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        if self._error:
            raise self._error


@click.command("import")
@click.argument("source", type=click.Choice(transfer.SOURCES))
@click.argument("path", required=False, type=click.Path())
@dry_run_option
@json_option
@click.pass_obj
def import_(
    settings: Settings, source: str, path: str | None, dry_run: bool, as_json: bool
) -> None:
    """Bring in another tool's history. PATH defaults to where that tool keeps it.

    The source is only read, and running this again adds only what is new. A bad line is
    reported and costs only itself.

    \b
    Examples:
      namzu-index import claude-code
      namzu-index import legacy ~/shop/.namzu --dry-run
      namzu-index import bundle sessions.tar.gz
    """
    view = settings.view(may_create=True)
    with progress_bar("Importing") as progress:
        report = transfer.import_history(view, source, path, dry_run=dry_run, progress=progress)
    terminal.warn_of(report.unreadable, most=sys.maxsize)
    if not (report.added or report.updated or report.unchanged):
        terminal.note(f"warning: found no {source} sessions in {path or 'its usual place'}")
    if as_json:
        terminal.print_json(report)
    else:
        terminal.say(("Dry run: " if dry_run else "") + _summary(report))


@click.command()
@ids_argument
@click.option(
    "--format",
    "format_",
    type=click.Choice(["markdown", "json", "html", "bundle", "parquet"]),
    default="markdown",
    show_default=True,
)
@click.option("--output", "-o", type=click.Path(), help="A file; for parquet, a folder.")
@click.option("--tree", is_flag=True, help="With all sessions below. A bundle always has them.")
@click.option("--machine", help="The parquet partition's name, instead of this host's.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.pass_obj
def export(
    settings: Settings,
    ids: tuple[str, ...],
    format_: str,
    output: str | None,
    tree: bool,
    machine: str | None,
    as_json: bool,
) -> None:
    """Write out one session, a bundle of some (with no ID, all), or all of them as parquet.

    \b
    Examples:
      namzu-index export 3f5aefb0 --tree --format html -o session.html
      namzu-index export 3f5aefb0 --format bundle -o sessions.tar.gz
      namzu-index export --format parquet -o warehouse/
    """
    format_ = "json" if as_json else format_
    if format_ in ("bundle", "parquet"):
        if output is None or (ids and format_ == "parquet"):
            raise click.UsageError(f"--format {format_} needs --output, and parquet takes no ID")
        if format_ == "bundle":
            count = len(transfer.export_bundle(settings.view(), ids or None, output))
        else:
            count = transfer.export_parquet(settings.view(), output, machine=machine)["sessions"]
        terminal.note(f"Wrote {counted(count, 'session')} to {output}")
        return
    if len(ids) != 1:
        raise click.UsageError(f"--format {format_} takes one ID")
    parts = transfer.export_text(settings.view(), ids[0], format_, tree=tree)
    if output is None:
        for part in parts:
            sys.stdout.buffer.write(
                (terminal.harmless(part) if sys.stdout.isatty() else part).encode()
            )
        return
    with click.open_file(output, "wb") as file:
        file.writelines(part.encode() for part in parts)
