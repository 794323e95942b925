"""`ls`: list sessions."""

from typing import Any

import click

from namzu_store.cli import cost_notes, terminal
from namzu_store.cli.listings import print_sessions
from namzu_store.cli.options import filter_options, json_option, limit_option
from namzu_store.cli.reports import warn_of
from namzu_store.cli.settings import Settings
from namzu_store.render import clutter


@click.command()
@limit_option(50)
@click.option(
    "--all",
    "-a",
    "everything",
    is_flag=True,
    help="Also empty sessions, and sub-agents whose parent is gone. --json always has them.",
)
@filter_options(everything=False)
@json_option
@click.pass_obj
def ls(settings: Settings, /, limit: int, everything: bool, as_json: bool, **filters: Any) -> None:
    """List root sessions, last active first.

    \b
    Examples:
      namzu-index ls --repo . --since 7d
      namzu-index ls --agent codex --file src/cart.py
      namzu-index ls --status failed --children --limit 0 --json
    """
    view = settings.view()
    if everything or as_json:
        sessions, left_out = view.sessions(limit, **filters), ""
    else:
        sessions, left_out = clutter.without(view, limit, filters)
    if as_json:
        terminal.print_json(sessions)
    elif sessions:
        print_sessions(sessions)
        terminal.footnotes(cost_notes.of_sessions(view, sessions))
    elif not left_out:
        terminal.note("No sessions.")
    if settings.tenant is None:
        warn_of(settings.store.problems(), most=3)
    if left_out:
        terminal.say(f"Not shown: {left_out}. `ls --all` shows them.")
