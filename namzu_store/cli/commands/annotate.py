"""`annotate`: record feedback on a session or a message."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.render.labels import json_or_text


@click.command()
@id_argument
@click.argument("name")
@click.argument("value", required=False)
@click.option("--message", metavar="MESSAGE_ID", help="Annotate this message, not the session.")
@click.option("--remove", is_flag=True, help="Take the annotation back.")
@json_option
@click.pass_obj
def annotate(
    settings: Settings,
    id: str,
    name: str,
    value: str | None,
    message: str | None,
    remove: bool,
    as_json: bool,
) -> None:
    """Record feedback, also while the session is running. VALUE is JSON, or else text.

    \b
    Examples:
      namzu-index annotate 3f5aefb0 score 4
      namzu-index annotate 3f5aefb0 score --remove
    """
    if remove == (value is not None):
        raise click.UsageError("give either a VALUE or --remove")
    view = settings.view()
    id = view.files(id).log.stem
    view.annotate(id, name, None if value is None else json_or_text(value), message_id=message)
    if as_json:
        terminal.print_json(view.annotations(id))
    else:
        terminal.say(f"{'Took the annotation off' if remove else 'Annotated'} {id}.")
