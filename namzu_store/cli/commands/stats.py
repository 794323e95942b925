"""`stats`: totals by day, project, model or tool."""

import sys
from typing import Any, get_args

import click

from namzu_store import StatsGroup, StatsRow
from namzu_store.cli import terminal
from namzu_store.cli.options import filter_options, json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table
from namzu_store.render.text import money

_BAR = 24


def _measure(row: StatsRow) -> int:
    return row.tool_calls if row.tokens is None else row.tokens


@click.command()
@click.option("--by", type=click.Choice(get_args(StatsGroup)), default="day")
@filter_options(everything=True)
@json_option
@click.pass_obj
def stats(settings: Settings, /, by: StatsGroup, as_json: bool, **filters: Any) -> None:
    """Total tokens, cost, turns and tool errors. A cost of ? is unknown, not zero.

    \b
    Examples:
      namzu-index stats --since 14d
      namzu-index stats --by tool --project .
    """
    rows = settings.view().stats(by, **filters)
    if as_json:
        terminal.print_json(rows)
        return
    longest = max(map(_measure, rows), default=0) or 1
    spent = () if by == "tool" else ("TOKENS", "COST")
    numbers = ("TURNS", *spent, "TOOL CALLS", "TOOL ERRORS")
    bars = sys.stdout.isatty()
    lines = [
        [
            row.key or "(unknown)",
            f"{row.turns:,}",
            *((f"{row.tokens:,}", money(row.cost)) if spent else ()),
            f"{row.tool_calls:,}",
            f"{row.tool_errors:,}",
            "█" * -(-_BAR * _measure(row) // longest) if bars else "",
        ]
        for row in rows
    ]
    print_table((by.upper(), *numbers, ""), lines, right=numbers, optional=("TOOL CALLS",))
