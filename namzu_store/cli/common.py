"""Options and set-up that several commands share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

import namzu_store
from namzu_store import InvalidInputError, NamzuError, Store, View
from namzu_store.dialects.times import moment
from namzu_store.model import Status

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Command = TypeVar("Command", bound=Callable[..., Any])


class Settings:
    def __init__(
        self, ctx: click.Context, home: str | None, index: str | None, tenant: str | None
    ) -> None:
        self.store = ctx.with_resource(namzu_store.open(home, index))
        self.tenant = tenant

    def view(self, *, may_create: bool = False) -> View:
        if not may_create and not os.path.isdir(self.store.home):
            raise click.ClickException(
                f"there is no home at {self.store.home}. Name another with --home, bring history "
                "in with `namzu-index import claude-code`, or try `namzu-index demo`."
            )
        return self.store if self.tenant is None else self.store.for_tenant(self.tenant)

    def owner(self) -> Store:
        if self.tenant is not None:
            raise click.UsageError("this command is about the whole home and takes no --tenant")
        self.view()
        return self.store


def _complete_id(ctx: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    from namzu_store.cli.terminal import SHORT_ID, harmless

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
        return None if given is None else moment(given)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from None


id_argument = click.argument("id", shell_complete=_complete_id)
ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=_complete_id)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be done.")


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
        click.option("--model", help="A model that the session used."),
        click.option("--tag"),
        click.option("--thread"),
        click.option("--since", callback=time_value, help="An age (7d, 12h, 30m) or a UTC date."),
        click.option("--until", callback=time_value, help="As --since; not included."),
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


def confirm(question: str, yes: bool) -> None:
    if not yes:
        click.confirm(question, abort=True, err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Shown only on a terminal, and only once there is work."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not bars:
                bar = click.progressbar(length=max(total, 1), label=label, file=sys.stderr)
                bars.append(stack.enter_context(bar))
            bars[0].update((done or not total) - bars[0].pos)

        yield advance if sys.stderr.isatty() else None
