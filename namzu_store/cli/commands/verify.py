"""`verify`: check the logs and the index."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import json_option
from namzu_store.cli.reports import describe
from namzu_store.cli.settings import Settings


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
    with terminal.progress_bar("Verifying") as progress:
        problems = settings.owner().verify(progress=progress)
    damaged = any(problem.kind != "torn_tail" for problem in problems)
    if as_json:
        terminal.print_json(problems)
    else:
        for problem in problems:
            terminal.say(describe(problem))
        if not damaged:
            terminal.say("No damage found.")
    if damaged:
        raise SystemExit(1)
