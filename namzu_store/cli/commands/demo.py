"""`demo`: a made-up home, for people with no logs yet."""

import shlex
import tempfile
from importlib import import_module

import click

import namzu_store
from namzu_store import Store
from namzu_store.cli import extras, terminal
from namzu_store.cli.hits import print_hits
from namzu_store.cli.listings import SHORT_ID, print_sessions, print_tree
from namzu_store.cli.options import json_option, open_option, port_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.terminal import styled


def _tour(store: Store, root: str, command: str) -> None:
    click.echo(styled("$ namzu-index ls -n 8", bold=True))
    print_sessions(store.sessions(8))
    click.echo(styled(f"\n$ namzu-index tree {root}", bold=True))
    print_tree(store.tree(root))
    click.echo(styled("\n$ namzu-index search 'rounding bug'", bold=True))
    print_hits(store.search("rounding bug"))
    click.echo(f"\nThe demo's home is {store.home}. Try next:")
    for more in ("serve", f"show {root}", "stats --by model", "sql 'select title from sessions'"):
        click.echo(f"  {command} {more}")
    click.echo("Or bring in your own history:\n  namzu-index import")


@click.command()
@click.option("--serve", is_flag=True, help="Show it in the viewer.")
@port_option
@open_option
@json_option
@click.pass_obj
def demo(settings: Settings, serve: bool, port: int | None, opens: bool, as_json: bool) -> None:
    """Make a home of made-up work in a temporary folder, and show what can be done with it.

    \b
    Examples:
      namzu-index demo
      namzu-index demo --serve
    """
    from namzu_store.demo import fill  # not for every --help

    if serve and as_json:
        raise click.UsageError("--serve prints a URL, and takes no --json")
    if serve:
        with extras.needing("web"):  # before there is a folder to leave behind
            import_module("namzu_store.web.server")
    home = tempfile.mkdtemp(prefix="namzu-demo-")
    command = f"namzu-index --home {shlex.quote(home)}"
    with namzu_store.open(home, f"{home}/index.sqlite", durability="process") as store:
        root = fill(store)[-SHORT_ID:]
        if serve:
            from namzu_store.cli import viewer

            viewer.run(store, command, settings.tz, port, opens=opens, imports=False)
        elif as_json:
            terminal.print_json({"home": store.home, "sessions": store.sessions()})
        else:
            _tour(store, root, command)
