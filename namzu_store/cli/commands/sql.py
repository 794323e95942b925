"""`sql`: read-only SQL."""

import csv
import re
import sys

import click

from namzu_store.cli import terminal
from namzu_store.cli.options import json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.tables import print_table
from namzu_store.render.text import harmless


def _plain(value: object) -> object:
    return value.hex() if isinstance(value, bytes) else value


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that looks like a formula. A slug is harmless as it is."""
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value):
        value = value if re.fullmatch(r"-[A-Za-z0-9-]*", value) else f"'{value}"
    return harmless(value) if isinstance(value, str) and sys.stdout.isatty() else value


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
        print_table(list(rows[0]), (list(row.values()) for row in rows), right=numbers)
