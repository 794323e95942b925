"""`restore`: undo `archive`."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings


@click.command()
@id_argument
@click.option("--from", "bundle", type=click.Path(dir_okay=False), help="The bundle, if it moved.")
@json_option
@click.pass_obj
def restore(settings: Settings, id: str, bundle: str | None, as_json: bool) -> None:
    """Bring a session back from cold storage, or show a hidden one again.

    \b
    Example:
      namzu-index restore 3f5aefb0
    """
    view = settings.view()
    session = view.drill(id).session
    if session.archived and not session.bundle:
        with view.resume(session.id) as writer:
            writer.set_archived(False)
    else:
        view.archive.restore(session.id, bundle)
    terminal.print_json(view.get(session.id)) if as_json else terminal.say(
        f"Restored {session.id}."
    )
