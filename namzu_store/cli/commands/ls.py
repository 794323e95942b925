"""`ls`: list sessions."""

from typing import Any

import click

from namzu_store.cli import cost_notes, terminal
from namzu_store.cli.listings import print_sessions
from namzu_store.cli.options import filter_options, json_option, limit_option
from namzu_store.cli.reports import warn_of
from namzu_store.cli.settings import Settings


@click.command()
@limit_option(50)
@filter_options(everything=False)
@json_option
@click.pass_obj
def ls(settings: Settings, /, limit: int, as_json: bool, **filters: Any) -> None:
    """List root sessions, last active first.

    \b
    Examples:
      namzu-index ls --project . --since 7d
      namzu-index ls --status failed --children --limit 0 --json
    """
    view = settings.view()
    sessions = view.sessions(limit, **filters)
    if as_json:
        terminal.print_json(sessions)
    elif sessions:
        print_sessions(sessions)
        terminal.footnotes(cost_notes.of_sessions(view, sessions))
    else:
        terminal.note("No sessions.")
    if settings.tenant is None:
        warn_of(settings.store.problems(), most=3)
