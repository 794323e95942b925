"""`import`: bring in another tool's history."""

import sys

import click

from namzu_store import transfer
from namzu_store.cli import terminal
from namzu_store.cli.options import dry_run_option, json_option
from namzu_store.cli.reports import import_summary, warn_of
from namzu_store.cli.settings import Settings


@click.command("import")
@click.argument("source", type=click.Choice(transfer.SOURCES))
@click.argument("path", required=False, type=click.Path())
@dry_run_option
@json_option
@click.pass_obj
def import_(
    settings: Settings, source: transfer.SourceName, path: str | None, dry_run: bool, as_json: bool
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
    with terminal.progress_bar("Importing") as progress:
        report = transfer.import_history(view, source, path, dry_run=dry_run, progress=progress)
    warn_of(report.unreadable, most=sys.maxsize)
    if not (report.added or report.updated or report.unchanged):
        terminal.note(f"warning: found no {source} sessions in {path or 'its usual place'}")
    if as_json:
        terminal.print_json(report)
    else:
        terminal.say(("Dry run: " if dry_run else "") + import_summary(report))
