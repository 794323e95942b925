"""`drill`: a session with its ancestry and children."""

import click

from namzu_store.cli import cost_notes, terminal
from namzu_store.cli.listings import facts_of, print_sessions
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.terminal import styled


@click.command()
@id_argument
@json_option
@click.pass_obj
def drill(settings: Settings, id: str, as_json: bool) -> None:
    """Show a session with its ancestry and its children.

    \b
    Example:
      namzu-index drill 3f5aefb0
    """
    found = settings.view().drill(id)
    if as_json:
        terminal.print_json(found)
        return
    click.echo("\n".join(facts_of(found.session)))
    for heading, sessions in (("Ancestry", found.ancestry[:-1]), ("Children", found.children)):
        if sessions:
            click.echo("\n" + styled(heading, bold=True))
            print_sessions(sessions)
    shown = [*found.ancestry, *found.children]
    terminal.footnotes(cost_notes.of_sessions(settings.view(), shown))
