"""`search`: find messages."""

from typing import Any

import click

from namzu_store.cli import terminal
from namzu_store.cli.listings import print_hits
from namzu_store.cli.options import filter_options, json_option, limit_option
from namzu_store.cli.settings import Settings


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--exact", is_flag=True, help="Find this very text, case and all, by a scan.")
@limit_option(50)
@filter_options(everything=True)
@json_option
@click.pass_obj
def search(
    settings: Settings,
    /,
    text: tuple[str, ...],
    exact: bool,
    limit: int,
    as_json: bool,
    **filters: Any,
) -> None:
    """Find messages with all of the words, "quoted phrases" and prefix* terms, best first.

    Prompts, answers, titles, tool arguments, tool results and spilled bodies are searched,
    in children and archived sessions too. Put -- before text that starts with a dash.

    \b
    Examples:
      namzu-index search '"connection reset" postgre*' --since 30d
      namzu-index search --exact 'user_id == None'
    """
    hits = settings.view().search(" ".join(text), limit, exact=exact, **filters)
    if as_json:
        terminal.print_json(hits)
    elif hits:
        print_hits(hits)
    else:
        terminal.note("Nothing found.")
