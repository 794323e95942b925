"""`rename`: give a session a title."""

import click

from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.reports import report_change
from namzu_store.cli.settings import Settings


@click.command()
@id_argument
@click.argument("title")
@json_option
@click.pass_obj
def rename(settings: Settings, id: str, title: str, as_json: bool) -> None:
    """Give a session a title.

    \b
    Example:
      namzu-index rename 3f5aefb0 'Fix the build'
    """
    view = settings.view()
    with view.resume(id) as session:
        session.rename(title)
    report_change(view, session.id, as_json, f"Renamed {session.id}.")
