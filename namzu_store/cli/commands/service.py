"""`service`: run `watch --import` whenever the user is logged in."""

import os
import sys
from hashlib import sha256

import click

from namzu_store.cli import services, terminal
from namzu_store.cli.followed import ALL, Followed, followed, import_option
from namzu_store.cli.options import dry_run_option, json_option
from namzu_store.cli.services import ManagerError, Service
from namzu_store.cli.settings import Settings
from namzu_store.render.text import flat


def _service(settings: Settings) -> Service:
    """Each home has its own."""
    home = settings.store.home
    is_usual = home == os.path.realpath(os.path.expanduser("~/.namzu"))
    ending = "" if is_usual else f"-{sha256(os.fsencode(home)).hexdigest()[:8]}"
    return services.named(f"namzu-index{ending}")


def _command(settings: Settings, sources: list[Followed]) -> list[str]:
    """A service has neither this shell's directory nor its variables, so all paths are whole."""
    command = [sys.executable, "-P", "-m", "namzu_store.cli", "--home", settings.store.home]
    if index := click.get_current_context().find_root().params["index"]:
        command += ["--index", os.path.abspath(os.path.expanduser(index))]
    if settings.tenant is not None:
        command += [f"--tenant={settings.tenant}"]
    return [*command, "watch", *(f"--import={source}={path}" for source, path in sources)]


def _install(settings: Settings, found: Service, sources: list[Followed], dry_run: bool) -> None:
    definition = found.definition(_command(settings, sources or followed([ALL])))
    if dry_run:
        terminal.note(f"It would write {found.file}:")
        sys.stdout.buffer.write(definition)
        return
    found.file.parent.mkdir(parents=True, exist_ok=True)
    found.file.write_bytes(definition)
    try:
        found.start()
    except ManagerError as error:
        other = "`namzu-index watch --import` does the same work"
        raise click.ClickException(flat(f"wrote {found.file}, but {error}. {other}")) from None
    terminal.say(f"Installed {found.file}. It runs now, and whenever you log in.")
    terminal.say(f"Its output: {found.logs}")


def _status(found: Service, as_json: bool) -> None:
    is_installed = found.file.exists()
    try:
        is_running = is_installed and found.is_running()
    except ManagerError as error:
        terminal.note(f"warning: {error}")
        is_running = False
    if as_json:
        terminal.print_json(
            {"installed": is_installed, "running": is_running, "file": str(found.file)}
        )
    elif is_installed:
        terminal.say(
            f"Installed as {found.file}, and {'running' if is_running else 'not running'}."
        )
        terminal.say(f"Its output: {found.logs}")
    else:
        terminal.say("Not installed. `namzu-index service install` does that.")


def _remove(found: Service, dry_run: bool) -> None:
    if not found.file.exists():
        terminal.say("Not installed.")
    elif dry_run:
        terminal.say(f"It would stop the service and remove {found.file}.")
    else:
        try:
            found.stop()
        except ManagerError as error:
            terminal.note(f"warning: {flat(str(error))}")
        found.file.unlink()
        terminal.say(f"Removed {found.file}. The home is as it was.")


@click.command()
@click.argument("action", type=click.Choice(["install", "status", "remove"]))
@import_option
@dry_run_option
@json_option
@click.pass_obj
def service(
    settings: Settings, action: str, sources: list[Followed], dry_run: bool, as_json: bool
) -> None:
    """Keep importing and indexing across reboots, as a systemd user unit or a launchd agent.

    It imports from every agent, unless --import names some.

    \b
    Examples:
      namzu-index service install
      namzu-index service install --import all --import codex=/backup/codex
      namzu-index service status
    """
    found = _service(settings)
    if action == "install":
        _install(settings, found, sources, dry_run)
    elif action == "status":
        _status(found, as_json)
    else:
        _remove(found, dry_run)
