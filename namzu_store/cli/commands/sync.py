"""`sync`: index what changed."""

import click

from namzu_store.cli.options import json_option
from namzu_store.cli.reports import index_and_report
from namzu_store.cli.settings import Settings


@click.command()
@json_option
@click.pass_obj
def sync(settings: Settings, as_json: bool) -> None:
    """Index what changed. Commands that ask something do this by themselves.

    \b
    Example:
      namzu-index sync
    """
    index_and_report(settings.owner().sync, as_json)
