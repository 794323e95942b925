"""`resume`: reopen a session in its own agent."""

import os
import sys

import click

from namzu_store.cli import terminal
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.dialects.sources import RESUME
from namzu_store.render.resume import Resume, resume_of
from namzu_store.render.text import flat


def _run(found: Resume) -> None:
    """The agent takes this process's place, and with it the terminal and its signals."""
    sys.stderr.flush()
    try:
        if found.folder:
            os.chdir(found.folder)
            os.environ["PWD"] = found.folder
        os.execvp(found.command[0], found.command)
    except (OSError, ValueError) as error:
        raise click.ClickException(flat(f"cannot run `{found}`: {error}")) from None


@click.command()
@id_argument
@click.option("--run", is_flag=True, help="Run the command instead of printing it.")
@json_option
@click.pass_obj
def resume(settings: Settings, id: str, run: bool, as_json: bool) -> None:
    """Print the command that reopens an imported session in its own agent and directory.

    \b
    Examples:
      namzu-index resume 3f5aefb0
      namzu-index resume 3f5aefb0 --run
    """
    ancestry = settings.view().ancestry(id)
    found, asked = resume_of(ancestry), ancestry[-1]
    if found is None:
        why = "it was not imported from an agent that can"
        if asked.agent in RESUME and asked.parent_id:
            why = "it is a sub-agent, and the session above it is not here"
        raise click.ClickException(f"no command reopens {asked.id}: {why}")
    if found.session.id != asked.id:
        terminal.note(
            f"It is a sub-agent, so this reopens {found.session.id[-SHORT_ID:]} above it."
        )
    if found.folder and not os.path.isdir(found.folder):
        gone = flat(f"its directory {found.folder} is not there")
        if run:
            raise click.ClickException(gone)
        terminal.note(f"warning: {gone}")
    if run:
        settings.store.close()
        _run(found)
    elif as_json:
        terminal.print_json({"id": found.session.id, "cwd": found.folder, "command": found.command})
    else:
        click.echo(str(found))
