"""`show`: a session's transcript."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import click

from namzu_store import Entry
from namzu_store.cli import terminal
from namzu_store.cli.clock import minute
from namzu_store.cli.listings import SHORT_ID, facts_of
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.terminal import styled
from namzu_store.render.text import flat, harmless

_TOOL_LINES, _TOOL_CHARACTERS = 12, 2000
_SPEAKERS = {
    "prompt": ("user", "cyan"),
    "answer": ("assistant", "green"),
    "reasoning": ("reasoning", None),
    "system": ("context", None),
    "compaction": ("compacted", "magenta"),
}


def _indented(text: str) -> str:
    return "".join(f"  {line}\n" for line in harmless(text).rstrip("\n").split("\n"))


def _shortened(text: str) -> str:
    start = "\n".join(text[:_TOOL_CHARACTERS].split("\n")[:_TOOL_LINES])
    left = len(text.rstrip()) - len(start)
    return f"{start}\n… {left:,} more characters (--full shows them)" if left > 0 else text


def _lines(entries: Iterable[Entry], full: bool) -> Iterator[str]:
    for entry in entries:
        name = flat(entry.name or "tool")
        if entry.kind in _SPEAKERS:
            speaker, colour = _SPEAKERS[entry.kind]
            when = styled(f"#{entry.seq} {flat(minute(entry.ts))}", dim=True)
            yield f"\n{styled(speaker, colour, bold=True)} {when}\n{_indented(entry.text)}"
        elif entry.kind in ("tool_call", "tool_result"):
            arrow = "→" if entry.kind == "tool_call" else "←"
            heading = f"{arrow} {name}{' failed' if entry.is_error else ''}"
            said = _indented(entry.text if full else _shortened(entry.text))
            yield styled(heading, "red" if entry.is_error else "yellow") + "\n"
            yield styled(said, dim=True)
        elif entry.kind == "child":
            yield styled(f"↳ child {name[-SHORT_ID:]}: {flat(entry.text)}", "blue") + "\n"
        else:
            mark = "!!" if entry.kind == "damage" else "--"
            said = f"{mark} {flat(entry.text)}"
            yield styled(said, "red" if entry.is_error else None, dim=not entry.is_error) + "\n"


@click.command()
@id_argument
@click.option("--follow", "-f", is_flag=True, help="Wait for more, until Ctrl-C.")
@click.option("--full", is_flag=True, help="Do not shorten tool calls on a terminal.")
@json_option
@click.pass_obj
def show(settings: Settings, id: str, follow: bool, full: bool, as_json: bool) -> None:
    """Print a transcript, paged on a terminal. It goes on past damage, and says where that is.

    With both --follow and --json, each entry is a JSON value on a line of its own.

    \b
    Examples:
      namzu-index show 3f5aefb0
      namzu-index show 3f5aefb0 --follow
    """
    view = settings.view()
    session = view.get(id)
    cold = session and session.status == "archived"
    entries = [] if cold else view.transcript(id, follow=follow)
    if as_json and not follow:
        terminal.print_json({"session": session, "entries": list(entries)})
        return
    heading = [line + "\n" for line in facts_of(session)] if session else []
    if cold:
        heading.append("\nIt is in cold storage; `namzu-index restore` brings it back.\n")
    text = chain(heading, _lines(entries, full or not sys.stdout.isatty()))
    if not follow and sys.stdout.isatty():
        click.echo_via_pager(text)
        return
    with suppress(KeyboardInterrupt):
        for part in entries if as_json else text:
            sys.stdout.write(part) if isinstance(part, str) else terminal.print_json(part)
            if follow:
                sys.stdout.flush()
