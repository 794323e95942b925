"""`tree`: a subtree with its totals."""

import click

from namzu_store.cli import cost_notes, terminal
from namzu_store.cli.listings import print_tree
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings


@click.command()
@id_argument
@json_option
@click.pass_obj
def tree(settings: Settings, id: str, as_json: bool) -> None:
    """Show a session's whole subtree, with tokens and cost rolled up.

    \b
    Example:
      namzu-index tree 3f5aefb0
    """
    view = settings.view()
    nodes = view.tree(id)
    if as_json:
        terminal.print_json(nodes)
    else:
        print_tree(nodes)
        terminal.footnotes(cost_notes.of_sessions(view, [node.session for node in nodes]))
