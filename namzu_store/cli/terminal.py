"""Writes to a terminal or a pipe, and asks the person at it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from namzu_store.render.text import flat, harmless, json_line


def styled(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    if not (text and (colour or bold or dim) and sys.stdout.isatty()) or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=colour, bold=bold or None, dim=dim or None)


def columns() -> int | None:
    """None in a pipe, where nothing is cut."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return shutil.get_terminal_size().columns


def print_json(value: object) -> None:
    sys.stdout.buffer.write(json_line(value).encode())


def say(text: str) -> None:
    sys.stdout.write(harmless(text) + "\n")


def note(text: str) -> None:
    sys.stderr.write(harmless(text) + "\n")


def footnotes(lines: Iterable[str]) -> None:
    """Below a table, but not among the rows that a pipe gets."""
    sys.stdout.flush()
    for line in lines:
        note(flat(line))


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
