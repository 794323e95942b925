"""`import`: bring in other tools' history."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import click

from namzu_store import ImportReport, View, transfer
from namzu_store.cli import terminal
from namzu_store.cli.options import dry_run_option, json_option
from namzu_store.cli.reports import import_summary, warn_of, warn_of_unknown
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table
from namzu_store.dialects.sources import AGENTS
from namzu_store.render.text import counted

_NEXT = """
Try next:
  namzu-index ls                      the latest sessions
  namzu-index search 'some words'     find what was said
  namzu-index stats --by month        what it cost
  namzu-index service install         keep it all fresh"""


def _import(view: View, source: transfer.SourceName, path: str | None, **how: Any) -> ImportReport:
    with terminal.progress_bar(f"{source:<11}") as progress:
        report = transfer.import_history(view, source, path, progress=progress, **how)
    warn_of(report.unreadable, most=sys.maxsize)
    warn_of_unknown(source, report.unknown)
    if report.deleted:
        left_out = counted(report.deleted, "session")
        terminal.note(f"{source}: left out {left_out} that you deleted; see --restore-deleted")
    return report


def _print_all(places: Mapping[Any, str], reports: Mapping[Any, ImportReport]) -> None:
    def counts(report: ImportReport) -> list[int]:
        sessions = [report.added, report.updated, report.unchanged]
        return [*sessions, report.messages, len(report.unreadable), sum(report.unknown.values())]

    numbers = ("ADDED", "UPDATED", "UNCHANGED", "MESSAGES", "UNREADABLE", "UNKNOWN")
    rows = [
        [source, *(f"{count:,}" for count in counts(report)), places[source]]
        for source, report in reports.items()
    ]
    sums = [f"{sum(column):,}" for column in zip(*map(counts, reports.values()), strict=True)]
    total = ["Total", *sums, ""] if len(rows) > 1 else None
    print_table(("AGENT", *numbers, "FROM"), rows, right=numbers, optional=("FROM",), total=total)
    if missing := [source for source in places if source not in reports]:
        terminal.say(f"Not found: {', '.join(missing)}.")


def _import_all(view: View, as_json: bool, **how: Any) -> None:
    places = {source: transfer.usual_place(source) for source in AGENTS}
    reports = {
        source: _import(view, source, path, **how)
        for source, path in places.items()
        if os.path.exists(path)
    }
    if as_json:
        terminal.print_json(reports)
    elif not reports:
        terminal.say("No agent's history was found. These are the places:")
        print_table(("AGENT", "KEEPS IT IN"), places.items())
        terminal.say(
            "Name another with `namzu-index import AGENT PATH`, or try `namzu-index demo`."
        )
    else:
        _print_all(places, reports)
        terminal.say("Dry run: nothing was written." if how["dry_run"] else _NEXT)


@click.command("import")
@click.argument("source", required=False, type=click.Choice(transfer.SOURCES))
@click.argument("path", required=False, type=click.Path())
@dry_run_option
@click.option("--restore-deleted", is_flag=True, help="Bring back sessions that you deleted.")
@click.option(
    "--remember/--forget",
    default=True,
    help="Whether `serve` goes on importing from there. It does by default.",
)
@json_option
@click.pass_obj
def import_(
    settings: Settings,
    /,
    source: transfer.SourceName | None,
    path: str | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Bring in the history of every agent on this machine, or of one SOURCE.

    PATH defaults to where that agent keeps it. The source is only read, and running this again
    adds only what is new. A bad line is reported and costs only itself.

    \b
    Examples:
      namzu-index import
      namzu-index import codex /backup/codex --dry-run
      namzu-index import bundle sessions.tar.gz
    """
    view = settings.view(may_create=True)
    if source is None:
        _import_all(view, as_json, **how)
        return
    report = _import(view, source, path, **how)
    if not (report.added or report.updated or report.unchanged or report.deleted):
        terminal.note(f"warning: found no {source} sessions in {path or 'its usual place'}")
    if as_json:
        terminal.print_json(report)
    else:
        terminal.say(("Dry run: " if how["dry_run"] else "") + import_summary(report))
