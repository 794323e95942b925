"""`fork`: copy a session."""

import click

from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.reports import report_change
from namzu_store.cli.settings import Settings


@click.command()
@id_argument
@click.option("--checkpoint", help="A checkpoint's id, or latest.")
@click.option("--at", metavar="MESSAGE", help="A message's id, or its #number in `show`.")
@click.option("--title")
@json_option
@click.pass_obj
def fork(
    settings: Settings,
    id: str,
    checkpoint: str | None,
    at: str | None,
    title: str | None,
    as_json: bool,
) -> None:
    """Copy a conversation, or its start, into a new session, and print that one's id.

    \b
    Examples:
      namzu-index fork 3f5aefb0 --at 12
      namzu-index fork 3f5aefb0 --checkpoint latest
    """
    if checkpoint and at:
        raise click.UsageError("give --checkpoint or --at, not both")
    view = settings.view()
    message = int(at.lstrip("#")) if at and at.lstrip("#").isdecimal() else at
    new_id = view.replay.fork(id, checkpoint or "emergency", at_message=message, title=title)
    report_change(view, new_id, as_json, new_id)
