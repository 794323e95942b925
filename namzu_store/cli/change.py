"""Commands that add to a home."""

import click

from namzu_store import View
from namzu_store.cli import terminal
from namzu_store.cli.common import Settings, id_argument, json_option


def _report(view: View, session_id: str, as_json: bool, said: str) -> None:
    terminal.print_json(view.get(session_id)) if as_json else terminal.say(said)


@click.command()
@id_argument
@click.argument("title")
@json_option
@click.pass_obj
def rename(settings: Settings, id: str, title: str, as_json: bool) -> None:
    """Give a session a title.

    \b
    Example:
      namzu-index rename 3f5aefb0 'Fix the build'
    """
    view = settings.view()
    with view.resume(id) as session:
        session.rename(title)
    _report(view, session.id, as_json, f"Renamed {session.id}.")


@click.command()
@id_argument
@click.argument("tags", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Take the tags off.")
@json_option
@click.pass_obj
def tag(settings: Settings, id: str, tags: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Add tags to a session, or take them off.

    \b
    Example:
      namzu-index tag 3f5aefb0 billing urgent
    """
    view = settings.view()
    with view.resume(id) as session:
        (session.untag if remove else session.tag)(*tags)
    _report(view, session.id, as_json, f"{'Untagged' if remove else 'Tagged'} {session.id}.")


@click.command()
@id_argument
@click.option("--checkpoint", help="A checkpoint's id, or latest.")
@click.option("--at", metavar="MESSAGE", help="A message's id, or its #number in `show`.")
@click.option("--title")
@json_option
@click.pass_obj
def fork(
    settings: Settings,
    id: str,
    checkpoint: str | None,
    at: str | None,
    title: str | None,
    as_json: bool,
) -> None:
    """Copy a conversation, or its start, into a new session, and print that one's id.

    \b
    Examples:
      namzu-index fork 3f5aefb0 --at 12
      namzu-index fork 3f5aefb0 --checkpoint latest
    """
    if checkpoint and at:
        raise click.UsageError("give --checkpoint or --at, not both")
    view = settings.view()
    message = int(at.lstrip("#")) if at and at.lstrip("#").isdecimal() else at
    new_id = view.replay.fork(id, checkpoint or "emergency", at_message=message, title=title)
    _report(view, new_id, as_json, new_id)


@click.command()
@id_argument
@json_option
@click.pass_obj
def checkpoints(settings: Settings, id: str, as_json: bool) -> None:
    """List a session's checkpoints, oldest first.

    \b
    Example:
      namzu-index checkpoints 3f5aefb0
    """
    found = settings.view().replay.checkpoints(id)
    if as_json:
        terminal.print_json(found)
    elif found:
        numbers = ("ITERATION", "THROUGH #", "TOKENS")
        rows = [
            (c.id, terminal.minute(c.created_at), c.iteration, c.through_seq, f"{c.tokens:,}")
            for c in found
        ]
        terminal.table(("ID", "MADE (UTC)", *numbers), rows, right=numbers, optional=("TOKENS",))
    else:
        terminal.note("No checkpoints.")


@click.command("move-project")
@click.argument("old")
@click.argument("new", type=click.Path(file_okay=False))
@json_option
@click.pass_obj
def move_project(settings: Settings, old: str, new: str, as_json: bool) -> None:
    """Keep the history of a checkout that moved from OLD (a path or slug) under NEW.

    \b
    Example:
      namzu-index move-project ~/shop ~/work/shop
    """
    project = settings.view().projects.move(old, new)
    terminal.print_json(project) if as_json else terminal.say(f"Moved to {project.cwd}.")
