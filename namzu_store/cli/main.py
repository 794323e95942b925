"""The entry point, and the table of commands."""

import gc
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from namzu_store import NamzuError, errors
from namzu_store.cli import out_of_memory, terminal
from namzu_store.cli.settings import Settings, zone_value
from namzu_store.render.text import flat, harmless

if TYPE_CHECKING:
    import logging

# In the order of --help.
COMMANDS = (
    "rebuild", "sync", "watch", "verify", "repair",
    "ls", "drill", "tree", "show", "search", "stats", "sql",
    "rename", "tag", "annotate", "fork", "checkpoints", "move-project",
    "backup", "archive", "restore", "prune", "rm", "redact",
    "import", "service", "resume", "export", "serve", "mcp", "demo",
)  # fmt: skip


class _Commands(click.Group):
    """Loads only the command that is run, and turns the library's errors into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"namzu_store.cli.commands.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # as in `ls | head -1`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except (NamzuError, OSError) as error:
            raise click.ClickException(harmless(str(error))) from None
        return result


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--home",
    type=click.Path(file_okay=False),
    envvar="NAMZU_HOME",
    show_envvar=True,
    help="Where the logs are, instead of ~/.namzu.",
)
@click.option(
    "--index",
    type=click.Path(dir_okay=False),
    envvar="NAMZU_INDEX",
    show_envvar=True,
    help="The index file, instead of index.sqlite in the home.",
)
@click.option("--tenant", help="See and change only this tenant's data.")
@click.option(
    "--tz",
    metavar="ZONE|local",
    envvar="NAMZU_TZ",
    show_envvar=True,
    callback=zone_value,
    help="The time zone of dates that are given and shown, instead of UTC.",
)
@click.version_option(package_name="namzu-store", prog_name="namzu-index")
@click.pass_context
def cli(
    ctx: click.Context, /, home: str | None, index: str | None, tenant: str | None, **_: object
) -> None:
    """Keep, list and search the history of AI agent sessions.

    An ID is a session's id, or any unique start or end of one. The exit code is 0 for
    success, 1 for a failure and 2 for wrong usage.

    \b
    Examples:
      namzu-index demo
      namzu-index import
      namzu-index search '"rate limit"' --since 7d

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_NAMZU_INDEX_COMPLETE=bash_source namzu-index)"
    """
    ctx.obj = Settings(ctx, home, index, tenant)


def _print_warning(warning: "logging.LogRecord") -> bool:
    terminal.note(f"warning: {flat(warning.getMessage())}")
    return False  # or logging would print it again


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Rows and records hold no cycles, and looking for some is a tenth of a short command.
    gc.freeze()
    gc.set_threshold(100_000)
    errors.warning_filters.append(_print_warning)
    out_of_memory.hide_tracebacks()
    cli(prog_name="namzu-index")
