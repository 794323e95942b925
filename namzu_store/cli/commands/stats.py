"""`stats`: totals by period, project, model and so on."""

import sys
from collections.abc import Sequence
from typing import Any, get_args

import click

from namzu_store import StatsGroup, StatsRow
from namzu_store.cli import cost_notes, terminal
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.options import filter_options, json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table
from namzu_store.render import costs
from namzu_store.render.text import clipped, flat

_BAR = 12
_PERIODS = {"day": "DAY", "week": "WEEK OF", "month": "MONTH"}
_TOOLS = ("TOOL CALLS", "TOOL ERRORS")
_SPENT = ("INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "TOKENS", "COST")
_FIRST_TO_GO = ("TOOL CALLS", "TOOL ERRORS", "", "TURNS", "CACHE WRITE", "CACHE READ")


def _label(by: str, row: StatsRow) -> str:
    if by == "session":
        return f"{(row.key or '')[-SHORT_ID:]} {clipped(row.name or '(untitled)', 60)}"
    return row.name or row.key or ("(none)" if by in ("tenant", "branch") else "(unknown)")


def _cells(by: str, rows: Sequence[StatsRow]) -> list[str]:
    def total(field: str) -> int:
        return sum(getattr(row, field) for row in rows)

    tools = [f"{total('tool_calls'):,}", f"{total('tool_errors'):,}"]
    if by == "tool":  # one turn may use several tools, so turns do not add up
        return [f"{total('turns'):,}" if len(rows) == 1 else "", *tools]
    read, written = total("cached_tokens"), total("cache_write_tokens")
    fresh = max(0, total("prompt_tokens") - read - written)
    counts = total("turns"), fresh, total("completion_tokens"), read, written, total("tokens")
    return [*(f"{count:,}" for count in counts), costs.shown(*rows), *tools]


def _print(by: str, rows: Sequence[StatsRow], zone: str) -> None:
    sizes = [row.tool_calls if row.tokens is None else max(0, row.tokens) for row in rows]
    longest, bar = max(sizes, default=0) or 1, "█" if sys.stdout.isatty() else ""
    lines = [
        [_label(by, row), *_cells(by, [row]), bar * -(-_BAR * size // longest)]
        for row, size in zip(rows, sizes, strict=True)
    ]
    heading = f"{_PERIODS[by]} ({zone})" if by in _PERIODS else by.upper()
    numbers = ("TURNS", *(() if by == "tool" else _SPENT), *_TOOLS)
    total = ["Total", *_cells(by, rows), ""]
    print_table((heading, *numbers, ""), lines, right=numbers, optional=_FIRST_TO_GO, total=total)
    for note in [] if by == "tool" else cost_notes.of_rows(rows):
        click.echo(terminal.styled(flat(note), dim=True))


@click.command()
@click.option("--by", type=click.Choice(get_args(StatsGroup)), default="day", show_default=True)
@filter_options(everything=True)
@json_option
@click.pass_obj
def stats(settings: Settings, /, by: StatsGroup, as_json: bool, **filters: Any) -> None:
    """Total tokens, cost, turns and tool errors.

    INPUT is what came from no cache, so the four kinds add up to TOKENS. A cost with ~ is an
    estimate from list prices, one with + lacks something, and ? is unknown.

    \b
    Examples:
      namzu-index stats --since 14d --tz local
      namzu-index stats --by month --agent codex
      namzu-index stats --by tool --project .
    """
    rows = settings.view().stats(by, tz=settings.tz, **filters)
    if as_json:
        terminal.print_json(rows)
    else:
        _print(by, rows, settings.zone.name)
