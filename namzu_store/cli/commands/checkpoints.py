"""`checkpoints`: list a session's checkpoints."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.clock import minute, zone_name
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table


@click.command()
@id_argument
@json_option
@click.pass_obj
def checkpoints(settings: Settings, id: str, as_json: bool) -> None:
    """List a session's checkpoints, oldest first.

    \b
    Example:
      namzu-index checkpoints 3f5aefb0
    """
    found = settings.view().replay.checkpoints(id)
    if as_json:
        terminal.print_json(found)
    elif found:
        numbers = ("ITERATION", "THROUGH #", "TOKENS")
        rows = [
            (c.id, minute(c.created_at), c.iteration, c.through_seq, f"{c.tokens:,}") for c in found
        ]
        print_table(
            ("ID", f"MADE ({zone_name()})", *numbers), rows, right=numbers, optional=("TOKENS",)
        )
    else:
        terminal.note("No checkpoints.")
