"""Options and arguments that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from namzu_store import InvalidInputError, NamzuError, Status
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.settings import Settings, zone_value
from namzu_store.dialects.times import moment
from namzu_store.dialects.zones import UTC_ZONE
from namzu_store.render.labels import named_value
from namzu_store.render.text import harmless

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Command = TypeVar("Command", bound=Callable[..., Any])


def _complete_id(ctx: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    given = ctx.find_root().params
    try:
        view = Settings(ctx, given.get("home"), given.get("index"), given.get("tenant")).view()
        recent = view.sessions(200, children=True, archived=True)
    except (NamzuError, click.ClickException):
        return []
    return [
        CompletionItem(spelling, help=harmless(session.title or ""))
        for session in recent
        for spelling in (
            (session.id, session.id[-SHORT_ID:]) if typed else (session.id[-SHORT_ID:],)
        )
        if spelling.startswith(typed)
    ]


def time_value(ctx: click.Context, _: click.Parameter, given: str | None) -> str | None:
    try:
        zone = ctx.obj.zone if isinstance(ctx.obj, Settings) else UTC_ZONE
        return None if given is None else moment(given, zone)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from None


def _named_values(_: click.Context, option: click.Parameter, given: list[str]) -> dict[str, Any]:
    found = {}
    for typed in given:
        name, value = named_value(typed)
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice")
        if name == typed and option.name == "metadata":
            raise click.BadParameter(f"{name!r} has no value; give KEY=VALUE")
        found[name] = value
    return found


id_argument = click.argument("id", shell_complete=_complete_id)
ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=_complete_id)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be done.")
cold_folder_option = click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False),
    envvar="NAMZU_ARCHIVE",
    show_envvar=True,
    help="The folder for bundles.",
)
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), help="0 for any. By default 7463, if it is free."
)
open_option = click.option(
    "--open/--no-open", "opens", default=True, help="Whether to open the viewer in a browser."
)
force_option = click.option("--force", is_flag=True, help="Even with uncommitted work.")


def limit_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--limit",
        "-n",
        type=click.IntRange(0),
        default=default,
        show_default=True,
        help="0 for all.",
    )


def filter_options(*, everything: bool) -> Callable[[Command], Command]:
    """With `everything`, children and archived sessions count unless they are turned off."""
    options = [
        click.option("--project", help="A slug, a name, or a directory such as '.'."),
        click.option("--status", type=click.Choice(get_args(Status))),
        click.option("--model", help="A model that the session used, or part of its name."),
        click.option("--agent", help="The program or framework that ran it, such as codex."),
        click.option("--branch", help="A git branch that it was on."),
        click.option("--file", help="A file that it read or edited: a path, or the end of one."),
        click.option("--repo", metavar="DIR", help="A checkout, with subfolders and worktrees."),
        click.option("--tool", help="A tool that it called."),
        click.option("--failed-tool", help="A tool that failed in it."),
        click.option(
            "--tag", multiple=True, help="A tag that it has. Repeat it to ask for several."
        ),
        click.option(
            "--metadata",
            multiple=True,
            metavar="KEY=VALUE",
            callback=_named_values,
            help="A field of its metadata. VALUE is JSON, or else text.",
        ),
        click.option(
            "--annotation",
            "annotations",
            multiple=True,
            metavar="NAME[=VALUE]",
            callback=_named_values,
            help="An annotation of it or of one of its messages.",
        ),
        click.option("--thread"),
        click.option(
            "--since", callback=time_value, help="An age (7d, 12h), a date, today or yesterday."
        ),
        click.option("--until", callback=time_value, help="As --since; not included."),
        click.option(
            "--tz",
            metavar="ZONE|local",
            callback=zone_value,
            is_eager=True,
            expose_value=False,
            help="The time zone, instead of UTC.",
        ),
        click.option(
            "--children/--no-children", default=everything, help="Take in child sessions."
        ),
        click.option("--archived/--no-archived", default=everything, help="Take in archived ones."),
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
