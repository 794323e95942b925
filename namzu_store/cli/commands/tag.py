"""`tag`: add or remove tags."""

import click

from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.reports import report_change
from namzu_store.cli.settings import Settings


@click.command()
@id_argument
@click.argument("tags", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Take the tags off.")
@json_option
@click.pass_obj
def tag(settings: Settings, id: str, tags: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Add tags to a session, or take them off.

    \b
    Example:
      namzu-index tag 3f5aefb0 billing urgent
    """
    view = settings.view()
    with view.resume(id) as session:
        (session.untag if remove else session.tag)(*tags)
    report_change(view, session.id, as_json, f"{'Untagged' if remove else 'Tagged'} {session.id}.")
