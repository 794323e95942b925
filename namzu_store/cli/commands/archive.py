"""`archive`: move a session to cold storage, or hide it."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import (
    cold_folder_option,
    force_option,
    id_argument,
    json_option,
    yes_option,
)
from namzu_store.cli.settings import Settings
from namzu_store.render.text import flat


@click.command()
@id_argument
@cold_folder_option
@click.option("--hide", is_flag=True, help="Only hide it from lists; its files stay.")
@force_option
@yes_option
@json_option
@click.pass_obj
def archive(
    settings: Settings,
    id: str,
    folder: str | None,
    hide: bool,
    force: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Move a session into a bundle in cold storage. Its place in trees and totals stays.

    \b
    Examples:
      namzu-index archive 3f5aefb0 --to /mnt/cold
      namzu-index archive 3f5aefb0 --hide
    """
    view = settings.view()
    session = view.drill(id).session
    if hide:
        with view.resume(session.id) as writer:
            writer.set_archived()
        said = f"Hid {session.id}."
    else:
        if folder and session.workspace:
            terminal.confirm(
                f"This removes the workspace {flat(session.workspace.path)}. Go on?", yes
            )
        said = view.archive.put(session.id, folder, force=force)
    terminal.print_json(view.get(session.id)) if as_json else terminal.say(said)
