"""`backup`: write the whole home into one file."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import json_option
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@json_option
@click.pass_obj
def backup(settings: Settings, file: str, as_json: bool) -> None:
    """Write the whole home, cold sessions too, into one file. Others may go on writing.

    `import bundle FILE` brings it back. Exits with 1 if something could not be read; the file
    then holds the rest.

    \b
    Example:
      namzu-index backup /mnt/backups/all.tar.gz
    """
    report = settings.owner().backup(file)
    if as_json:
        terminal.print_json(report)
    else:
        cold = f", {report.cold:,} of them from cold storage," if report.cold else ""
        terminal.say(f"Wrote {counted(report.sessions, 'session')}{cold} to {file}")
    if report.problems:
        raise SystemExit(1)
