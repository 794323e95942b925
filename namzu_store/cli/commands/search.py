"""`search`: find messages."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
from msgspec.structs import asdict

from namzu_store import Excerpt, Hit, NotFoundError, RefusedError, View
from namzu_store.cli import terminal
from namzu_store.cli.hits import print_hits
from namzu_store.cli.options import filter_options, json_option, limit_option
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted

_PER_SESSION = 3


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--exact", is_flag=True, help="Find this very text, case and all, by a scan.")
@click.option("--session", metavar="ID", help="Search only this session.")
@click.option("--after", metavar="CURSOR", help="Go on after the hit that has this cursor.")
@click.option(
    "--context",
    "-C",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Show N messages on each side of a hit.",
)
@limit_option(50)
@filter_options(everything=True)
@json_option
@click.pass_obj
def search(
    settings: Settings,
    /,
    text: tuple[str, ...],
    exact: bool,
    after: str | None,
    context: int,
    limit: int,
    as_json: bool,
    **filters: Any,
) -> None:
    """Find messages with all of the words, "quoted phrases" and prefix* terms, best first.

    Prompts, answers, titles, tool arguments, tool results and spilled bodies are searched,
    in children and archived sessions too. Put -- before text that starts with a dash.

    \b
    Examples:
      namzu-index search '"connection reset" postgre*' --since 30d
      namzu-index search --exact 'user_id == None'
    """
    view = settings.view()
    find = partial(view.search, " ".join(text), exact=exact, after=after, **filters)
    notes: list[str] = []
    around = partial(_around, view, context)
    if as_json:
        hits = find(limit=limit)
        terminal.print_json([asdict(h) | {"context": around(h)} for h in hits] if context else hits)
    else:
        hits, notes = _page(find, limit, may_cap=filters["session"] is None, is_first=after is None)
        print_hits(hits, around)
    if cold := view.count_cold(**filters):
        notes.append(
            f"Not searched, but for titles and summaries: {counted(cold, 'session')} in cold "
            "storage. `restore ID` brings one back."
        )
    terminal.footnotes(notes)


def _around(view: View, context: int, hit: Hit) -> Excerpt | None:
    try:
        return view.excerpt(hit.session_id, hit.seq, context) if context else None
    except (RefusedError, NotFoundError):  # in cold storage, or deleted just now
        return None


def _page(
    find: Callable[..., list[Hit]], limit: int, *, may_cap: bool, is_first: bool
) -> tuple[list[Hit], list[str]]:
    """A table's hits, and notes on how to get more. Unless all fit, each session gets a few."""
    hits = find(limit=limit and limit + 1) if is_first or not may_cap else []
    notes = []
    if may_cap and (not is_first or 0 < limit < len(hits)):
        hits = find(limit=limit and limit + 1, per_session=_PER_SESSION)
        notes.append(f"Up to {_PER_SESSION} hits of each session are shown. For all: --session ID")
    if not hits:
        return [], ["Nothing found." if is_first else "Nothing more found."]
    if 0 < limit < len(hits):
        hits = hits[:limit]
        notes.append(f"For more: --after {hits[-1].cursor}")
    return hits, ["To read a hit: namzu-index show ID#SEQ", *notes]
