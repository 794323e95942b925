"""Commands that ask questions of the whole home."""

import csv
import re
import sys
from typing import Any

import click

from namzu_store import Hit, StatsGroup, StatsRow
from namzu_store.cli import terminal
from namzu_store.cli.common import Settings, filter_options, json_option, limit_option
from namzu_store.cli.terminal import SHORT_ID, flat, styled

_BAR = 24


def _highlighted(hit: Hit, room: int | None) -> str:
    """On a narrow terminal the start gives way, so that the first match stays in sight."""
    text, first = hit.snippet, hit.highlights[0][0] if hit.highlights else 0
    done = max(0, first - room // 3) if room and terminal.width(text) > room else 0
    parts = [("…" if done else "", False)]
    for start, end in hit.highlights:
        parts += [(flat(text[done:start]), False), (flat(text[start:end]), True)]
        done = end
    line, left = "", room or sys.maxsize
    for part, marked in [*parts, (flat(text[done:]), False)]:
        if left > 0:
            shown = terminal.clipped(part, left)
            line += styled(shown, "yellow", bold=True) if marked else shown
            left -= terminal.width(part)
    return line


def print_hits(hits: list[Hit]) -> None:
    room = terminal.columns()
    for hit in hits:
        where = flat(f"#{hit.seq} {hit.kind}  {terminal.minute(hit.ts)}  {hit.title or ''}")
        where = terminal.clipped(where, room - SHORT_ID - 1) if room else where
        click.echo(f"{styled(hit.session_id[-SHORT_ID:], 'cyan')} {styled(where, dim=True)}")
        click.echo(f"  {_highlighted(hit, room and room - 2)}")


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--exact", is_flag=True, help="Find this very text, case and all, by a scan.")
@limit_option(50)
@filter_options(everything=True)
@json_option
@click.pass_obj
def search(
    settings: Settings,
    /,
    text: tuple[str, ...],
    exact: bool,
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
    hits = settings.view().search(" ".join(text), limit, exact=exact, **filters)
    if as_json:
        terminal.print_json(hits)
    elif hits:
        print_hits(hits)
    else:
        terminal.note("Nothing found.")


def _measure(row: StatsRow) -> int:
    return row.tool_calls if row.tokens is None else row.tokens


@click.command()
@click.option("--by", type=click.Choice(["day", "project", "model", "tool"]), default="day")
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
            *((f"{row.tokens:,}", terminal.money(row.cost)) if spent else ()),
            f"{row.tool_calls:,}",
            f"{row.tool_errors:,}",
            "█" * -(-_BAR * _measure(row) // longest) if bars else "",
        ]
        for row in rows
    ]
    terminal.table((by.upper(), *numbers, ""), lines, right=numbers, optional=("TOOL CALLS",))


def _plain(value: object) -> object:
    return value.hex() if isinstance(value, bytes) else value


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that looks like a formula. A slug is harmless as it is."""
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value):
        value = value if re.fullmatch(r"-[A-Za-z0-9-]*", value) else f"'{value}"
    return terminal.harmless(value) if isinstance(value, str) and sys.stdout.isatty() else value


def _parameter(text: str) -> object:
    """A number only if it would be written back the same, so that 007 stays text."""
    is_number = re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d{1,15})?", text)
    return text if not is_number else float(text) if is_number[2] else int(text)


@click.command()
@click.argument("query", required=False)
@click.argument("positional", nargs=-1, metavar="[VALUE]...")
@click.option("--param", "-p", "named", multiple=True, metavar="NAME=VALUE", help="For :NAME.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), default=10.0, help="Seconds.")
@click.option("--schema", is_flag=True, help="Show the public tables.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@click.pass_obj
def sql(
    settings: Settings,
    query: str | None,
    positional: tuple[str, ...],
    named: tuple[str, ...],
    timeout: float,
    schema: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Run read-only SQL. VALUEs fill the ? marks; those that look like numbers are numbers.

    \b
    Examples:
      namzu-index sql --schema
      namzu-index sql 'select title, cost from sessions where cost > ?' 0.5
      namzu-index sql 'select * from turns where model = :m' -p m=some-model --csv
    """
    if schema:
        (terminal.print_json if as_json else terminal.say)(settings.store.schema())
        return
    if query is None or (as_csv and as_json) or (named and positional):
        raise click.UsageError("give a QUERY, one of --csv and --json, and VALUEs or --param")
    if not all("=" in pair for pair in named):
        raise click.BadParameter("write it as NAME=VALUE", param_hint="--param")
    by_name = {name: _parameter(value) for name, value in (pair.split("=", 1) for pair in named)}
    found = settings.owner().sql(
        query, by_name or list(map(_parameter, positional)), timeout=timeout
    )
    rows = [{name: _plain(value) for name, value in row.items()} for row in found]
    if as_json:
        terminal.print_json(rows)
    elif not rows:
        terminal.note("No rows.")
    elif any(row.keys() != rows[0].keys() for row in rows):
        raise click.UsageError("the statements give different columns; run one, or use --json")
    elif as_csv:
        lines: list[list[object]] = [list(rows[0]), *(list(row.values()) for row in rows)]
        csv.writer(sys.stdout).writerows([_csv_cell(value) for value in line] for line in lines)
    else:
        numbers = [name for name, value in rows[0].items() if isinstance(value, int | float)]
        terminal.table(list(rows[0]), (list(row.values()) for row in rows), right=numbers)
