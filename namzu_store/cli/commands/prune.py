"""`prune`: archive old or surplus sessions."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.listings import print_sessions
from namzu_store.cli.options import (
    cold_folder_option,
    dry_run_option,
    json_option,
    time_value,
    yes_option,
)
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted


@click.command()
@click.option("--idle-for", callback=time_value, help="An age such as 90d, or a date.")
@click.option("--keep", type=click.IntRange(0), help="The most sessions to leave in a project.")
@cold_folder_option
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def prune(
    settings: Settings,
    idle_for: str | None,
    keep: int | None,
    folder: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Move old or surplus sessions into cold storage.

    \b
    Examples:
      namzu-index prune --idle-for 90d --dry-run
      namzu-index prune --keep 500 --to /mnt/cold --yes
    """
    if idle_for is None and keep is None:
        raise click.UsageError("give --idle-for or --keep")
    retain = settings.view().archive.retain
    sessions = retain(folder, idle_for=idle_for, keep_per_project=keep, dry_run=True)
    if sessions and not dry_run:
        if folder:
            terminal.confirm(
                f"Move {counted(len(sessions), 'session')} to {folder}, less workspaces?", yes
            )
        sessions = retain(folder, idle_for=idle_for, keep_per_project=keep)
    if as_json:
        terminal.print_json(sessions)
        return
    if sessions:
        print_sessions(sessions)
    terminal.note(
        f"{'Would archive' if dry_run else 'Archived'} {counted(len(sessions), 'session')}."
    )
