"""`rm`: delete a session."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import force_option, id_argument, json_option, yes_option
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted, flat


@click.command()
@id_argument
@click.option("--subtree", "-r", is_flag=True, help="With all below it, and its edge from above.")
@force_option
@yes_option
@json_option
@click.pass_obj
def rm(settings: Settings, id: str, subtree: bool, force: bool, yes: bool, as_json: bool) -> None:
    """Delete a session for good: its log, side files, bundle, workspace and search terms.

    \b
    Example:
      namzu-index rm 3f5aefb0 --subtree
    """
    view = settings.view()
    view.refresh()
    if not yes:
        session = view.get(id)
        id = view.files(id).log.stem  # whole, and also of a log that is too damaged to list
        below = len(view.tree(id)) - 1 if session and subtree else 0
        title = f" ({flat(session.title)})" if session and session.title else ""
        more = f" and {counted(below, 'session')} below it" if below else ""
        terminal.confirm(f"Delete {id}{title}{more} for good?", yes)
    removed = view.delete(id, subtree=subtree, force=force)
    if as_json:
        terminal.print_json(removed)
    else:
        terminal.say(f"Deleted {counted(len(removed), 'session')}.")
