"""`move-project`: follow a checkout that moved."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import json_option
from namzu_store.cli.settings import Settings


@click.command("move-project")
@click.argument("old")
@click.argument("new", type=click.Path(file_okay=False))
@json_option
@click.pass_obj
def move_project(settings: Settings, old: str, new: str, as_json: bool) -> None:
    """Keep the history of a checkout that moved from OLD (a path or slug) under NEW.

    \b
    Example:
      namzu-index move-project ~/shop ~/work/shop
    """
    project = settings.view().projects.move(old, new)
    terminal.print_json(project) if as_json else terminal.say(f"Moved to {project.cwd}.")
