"""`rebuild`: make the index anew."""

import click

from namzu_store.cli.options import json_option
from namzu_store.cli.reports import index_and_report
from namzu_store.cli.settings import Settings


@click.command()
@json_option
@click.pass_obj
def rebuild(settings: Settings, as_json: bool) -> None:
    """Make the index anew from the logs. A damaged log is a warning, not a failure.

    \b
    Example:
      namzu-index rebuild
    """
    index_and_report(settings.owner().rebuild, as_json)
