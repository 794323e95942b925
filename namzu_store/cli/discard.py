"""Commands that take sessions out of a home, and the one that brings them back."""

import click

from namzu_store.cli import terminal
from namzu_store.cli.common import (
    Settings,
    confirm,
    dry_run_option,
    id_argument,
    json_option,
    time_value,
    yes_option,
)
from namzu_store.cli.look import print_sessions
from namzu_store.cli.terminal import counted, flat

_folder_option = click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False),
    envvar="NAMZU_ARCHIVE",
    show_envvar=True,
    help="The folder for bundles.",
)
_force_option = click.option("--force", is_flag=True, help="Even with uncommitted work.")


@click.command()
@id_argument
@_folder_option
@click.option("--hide", is_flag=True, help="Only hide it from lists; its files stay.")
@_force_option
@yes_option
@json_option
@click.pass_obj
def archive(
    settings: Settings,
    id: str,
    folder: str | None,
    hide: bool,
    force: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Move a session into a bundle in cold storage. Its place in trees and totals stays.

    \b
    Examples:
      namzu-index archive 3f5aefb0 --to /mnt/cold
      namzu-index archive 3f5aefb0 --hide
    """
    view = settings.view()
    session = view.drill(id).session
    if hide:
        with view.resume(session.id) as writer:
            writer.set_archived()
        said = f"Hid {session.id}."
    else:
        if folder and session.workspace:
            confirm(f"This removes the workspace {flat(session.workspace.path)}. Go on?", yes)
        said = view.archive.put(session.id, folder, force=force)
    terminal.print_json(view.get(session.id)) if as_json else terminal.say(said)


@click.command()
@id_argument
@click.option("--from", "bundle", type=click.Path(dir_okay=False), help="The bundle, if it moved.")
@json_option
@click.pass_obj
def restore(settings: Settings, id: str, bundle: str | None, as_json: bool) -> None:
    """Bring a session back from cold storage, or show a hidden one again.

    \b
    Example:
      namzu-index restore 3f5aefb0
    """
    view = settings.view()
    session = view.drill(id).session
    if session.archived and not session.bundle:
        with view.resume(session.id) as writer:
            writer.set_archived(False)
    else:
        view.archive.restore(session.id, bundle)
    terminal.print_json(view.get(session.id)) if as_json else terminal.say(
        f"Restored {session.id}."
    )


@click.command()
@click.option("--idle-for", callback=time_value, help="An age such as 90d, or a UTC date.")
@click.option("--keep", type=click.IntRange(0), help="The most sessions to leave in a project.")
@_folder_option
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
            confirm(f"Move {counted(len(sessions), 'session')} to {folder}, less workspaces?", yes)
        sessions = retain(folder, idle_for=idle_for, keep_per_project=keep)
    if as_json:
        terminal.print_json(sessions)
        return
    if sessions:
        print_sessions(sessions)
    terminal.note(
        f"{'Would archive' if dry_run else 'Archived'} {counted(len(sessions), 'session')}."
    )


@click.command()
@id_argument
@click.option("--subtree", "-r", is_flag=True, help="With all below it, and its edge from above.")
@_force_option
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
        confirm(f"Delete {id}{title}{more} for good?", yes)
    removed = view.delete(id, subtree=subtree, force=force)
    if as_json:
        terminal.print_json(removed)
    else:
        terminal.say(f"Deleted {counted(len(removed), 'session')}.")
