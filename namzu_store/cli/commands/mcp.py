"""`mcp`: serve the history to an agent."""

from contextlib import suppress

import click

from namzu_store.cli import extras
from namzu_store.cli.settings import Settings


@click.command()
@click.option("--show-secrets", is_flag=True, help="Do not mask keys, tokens and passwords.")
@click.pass_obj
def mcp(settings: Settings, show_secrets: bool) -> None:
    """Let an agent search and read the history: a read-only MCP server on stdin and stdout.

    The agent starts it. To add it to one:

    \b
      claude mcp add --scope user namzu -- namzu-index mcp
      codex mcp add namzu -- namzu-index mcp
      gemini mcp add --scope user namzu namzu-index mcp

    \b
    Examples:
      namzu-index mcp
      namzu-index --tenant acme --tz local mcp
    """
    with extras.needing("mcp"):
        from namzu_store.mcp.history import History
        from namzu_store.mcp.server import serve
    with suppress(KeyboardInterrupt):
        serve(History(settings.view(), settings.zone, masks_secrets=not show_secrets))
