"""The entry point, and the table of commands."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from namzu_store.cli import logged, memory
from namzu_store.cli.common import Settings
from namzu_store.cli.terminal import harmless
from namzu_store.errors import NamzuError

_COMMANDS = {
    "keep": ("rebuild", "sync", "watch", "verify", "repair"),
    "look": ("ls", "drill", "tree"),
    "show": ("show",),
    "ask": ("search", "stats", "sql"),
    "change": ("rename", "tag", "fork", "checkpoints", "move-project"),
    "discard": ("archive", "restore", "prune", "rm"),
    "transfer": ("import", "export"),
    "demo": ("demo",),
}


class _Commands(click.Group):
    """Loads only the command that is run, and turns the library's errors into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _COMMANDS.items():
            if cmd_name in names:
                found = vars(import_module(f"namzu_store.cli.{module}")).values()
                return next(c for c in found if isinstance(c, click.Command) and c.name == cmd_name)
        return None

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
@click.version_option(package_name="namzu-store", prog_name="namzu-index")
@click.pass_context
def cli(ctx: click.Context, home: str | None, index: str | None, tenant: str | None) -> None:
    """Keep, list and search the history of AI agent sessions.

    An ID is a session's id, or any unique start or end of one. The exit code is 0 for
    success, 1 for a failure and 2 for wrong usage.

    \b
    Examples:
      namzu-index demo
      namzu-index import claude-code
      namzu-index search '"rate limit"' --since 7d

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_NAMZU_INDEX_COMPLETE=bash_source namzu-index)"
    """
    ctx.obj = Settings(ctx, home, index, tenant)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Rows and records hold no cycles, and looking for some is a tenth of a short command.
    gc.freeze()
    gc.set_threshold(100_000)
    logged.show_warnings()
    memory.hide_tracebacks()
    cli(prog_name="namzu-index")
