"""`prune`: archive or delete old or surplus sessions."""

from functools import partial

import click

from namzu_store.cli import clock, terminal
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

_TYPED = click.core.ParameterSource.COMMANDLINE


@click.command()
@click.option("--idle-for", callback=time_value, help="An age such as 90d or 12h, or a date.")
@click.option("--keep", type=click.IntRange(0), help="The most sessions to leave in a project.")
@cold_folder_option
@click.option("--delete", is_flag=True, help="Delete whole trees for good, cold sessions too.")
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def prune(
    settings: Settings,
    idle_for: str | None,
    keep: int | None,
    folder: str | None,
    delete: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Move old or surplus sessions into cold storage, or delete them.

    A tree in which a session is paused or waits on a decision is left.

    \b
    Examples:
      namzu-index prune --idle-for 90d --dry-run
      namzu-index prune --keep 500 --to /mnt/cold --yes
      namzu-index prune --idle-for 365d --delete
    """
    if idle_for is None and keep is None:
        raise click.UsageError("give --idle-for or --keep")
    if delete and click.get_current_context().get_parameter_source("folder") is _TYPED:
        raise click.UsageError("give --to or --delete, but not both")
    retain = partial(
        settings.view().archive.retain,
        None if delete else folder,
        idle_for=idle_for,
        keep_per_project=keep,
        delete=delete,
    )
    sessions = retain(dry_run=True)
    if sessions and not dry_run:
        these = counted(len(sessions), "session")
        if idle_for:  # or `6m` might be taken for months
            these += f" idle since before {clock.minute(idle_for)} {clock.zone_name()}"
            these += " or surplus" * (keep is not None)
        if delete:
            terminal.confirm(f"Delete {these} for good?", yes)
        elif folder:
            terminal.confirm(f"Move {these} to {folder}, less workspaces?", yes)
        sessions = retain()
    if as_json:
        terminal.print_json(sessions)
        return
    if sessions:
        print_sessions(sessions)
    would, did = ("Would delete", "Deleted") if delete else ("Would archive", "Archived")
    terminal.note(f"{would if dry_run else did} {counted(len(sessions), 'session')}.")
