"""`show`: a session's transcript, or the part of it around a line."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import click

from namzu_store import Annotation, Entry, Excerpt, View
from namzu_store.cli import terminal
from namzu_store.cli.entries import MARK, in_full
from namzu_store.cli.listings import SHORT_ID, facts_of
from namzu_store.cli.options import id_argument, json_option
from namzu_store.cli.settings import Settings
from namzu_store.cli.terminal import styled
from namzu_store.render.labels import annotated

_CONTEXT, _WIDER = 5, 20


def _place(view: View, given: str) -> tuple[str, int | None]:
    """An id that a session was imported from may itself end as `#12` does."""
    parts = re.fullmatch(r"(.+?) ?#([0-9]{1,18})", given, re.DOTALL)
    return (parts[1], int(parts[2])) if parts and not view.get(given) else (given, None)


def _more(which: str, id: str, seq: int, context: int) -> str:
    command = f"namzu-index show {id}#{seq} --context {max(context, _WIDER)}"
    return "\n" + styled(f"… {which}: {command}", dim=True) + "\n"


def _around(
    id: str, excerpt: Excerpt, context: int, full: bool, notes: list[Annotation]
) -> Iterator[str]:
    """Up to the end of the marked entries, which are never shortened."""
    if excerpt.has_earlier:
        yield _more("earlier", id, excerpt.before[0].seq if context else excerpt.seq, context)
    yield from in_full(annotated(excerpt.before, notes), whole_tools=full)
    yield from in_full(annotated(excerpt.entries, notes), whole_tools=True, marked=True)
    if not excerpt.entries:
        yield f"{MARK} #{excerpt.seq} has nothing to show.\n"


def _print(parts: Iterable[str | Entry], follow: bool) -> None:
    with suppress(KeyboardInterrupt):
        for part in parts:
            sys.stdout.write(part) if isinstance(part, str) else terminal.print_json(part)
            if follow:
                sys.stdout.flush()


@click.command()
@id_argument
@click.option(
    "--context",
    "-C",
    type=click.IntRange(0),
    metavar="N",
    help=f"With ID#SEQ, the messages to show on each side.  [default: {_CONTEXT}]",
)
@click.option("--follow", "-f", is_flag=True, help="Wait for more, until Ctrl-C.")
@click.option("--full", is_flag=True, help="Do not shorten tool calls on a terminal.")
@json_option
@click.pass_obj
def show(
    settings: Settings, id: str, context: int | None, follow: bool, full: bool, as_json: bool
) -> None:
    """Print a transcript, paged on a terminal. It goes on past damage, and says where that is.

    ID#SEQ opens it at a line, such as one that `search` printed, and marks that with >>.
    With both --follow and --json, each entry is a JSON value on a line of its own.

    \b
    Examples:
      namzu-index show 3f5aefb0
      namzu-index show 3f5aefb0#32 --context 10
      namzu-index show 3f5aefb0 --follow
    """
    view = settings.view()
    id, seq = _place(view, id)
    if seq is None and context is not None:
        raise click.UsageError("--context needs a line to be around: give ID#SEQ, with no space")
    context, full = _CONTEXT if context is None else context, full or not sys.stdout.isatty()
    session = view.get(id)
    notes = view.annotations(session.id) if session else []
    text: Iterable[str] = [line + "\n" for line in facts_of(session, notes)] if session else []
    entries: Iterable[Entry] = []
    about: dict[str, object] = {}
    if session and session.status == "archived":
        text = [*text, "\nIt is in cold storage; `namzu-index restore` brings it back.\n"]
    elif seq is None:
        entries = view.transcript(id, follow=follow)
        text = chain(text, in_full(annotated(entries, notes), whole_tools=full))
    else:
        found, short = view.excerpt(id, seq, context), session.id[-SHORT_ID:] if session else id
        rest = view.transcript(id, after=found.seq, follow=True) if follow else found.after
        entries = chain(found.before, found.entries, rest)
        about = {"seq": found.seq, "has_earlier": found.has_earlier, "has_later": found.has_later}
        text = chain(text, _around(short, found, context, full, notes))
        text = chain(text, in_full(annotated(rest, notes), whole_tools=full))
        if found.has_later and not follow:
            last = found.after[-1].seq if context else found.seq
            text = chain(text, [_more("later", short, last, context)])
    if as_json and not follow:
        whole = {"session": session, "annotations": notes, "entries": list(entries)}
        terminal.print_json(whole | about)
    elif not follow and sys.stdout.isatty():
        click.echo_via_pager(text)
    else:
        _print(entries if as_json else text, follow)
