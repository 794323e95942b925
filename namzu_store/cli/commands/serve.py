"""`serve`: the viewer."""

import click

from namzu_store.cli import viewer
from namzu_store.cli.options import open_option, port_option
from namzu_store.cli.settings import Settings


@click.command()
@port_option
@open_option
@click.option("--no-import", is_flag=True, help="Do not go on importing from earlier sources.")
@click.pass_obj
def serve(settings: Settings, port: int | None, opens: bool, no_import: bool) -> None:
    """Look at the history in a browser, until stopped.

    The first line printed is the URL. It works only on this machine, and holds a token.

    \b
    Examples:
      namzu-index serve
      namzu-index --tenant acme serve --port 8000 --no-open
    """
    view = settings.view(may_create=True)
    viewer.run(view, settings.command, settings.tz, port, opens=opens, imports=not no_import)
