"""`repair`: chain a damaged log anew."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import dry_run_option, id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted


@click.command()
@id_argument
@dry_run_option
@json_option
@click.pass_obj
def repair(settings: Settings, id: str, dry_run: bool, as_json: bool) -> None:
    """Chain a damaged log's readable records anew. The original is kept aside.

    \b
    Example:
      namzu-index repair 4e383081 --dry-run
    """
    report = settings.owner().repair(id, dry_run=dry_run)
    if as_json:
        terminal.print_json(report)
    elif report.cause is None:
        terminal.say(f"{report.log_path} is intact; nothing to do.")
    else:
        terminal.say(f"{report.log_path}, {report.cause}")
        terminal.say(f"{'Would keep' if dry_run else 'Kept'} {counted(report.records, 'record')}.")
        if report.unreadable_lines:
            terminal.say(f"Unreadable lines: {', '.join(map(str, report.unreadable_lines))}")
        if report.original:
            terminal.say(f"The original is now {report.original}")
