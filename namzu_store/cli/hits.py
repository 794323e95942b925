"""Prints search hits, grouped by session."""

import sys
from collections.abc import Callable, Iterable

import click

from namzu_store import Excerpt, Hit
from namzu_store.cli import terminal
from namzu_store.cli.clock import minute
from namzu_store.cli.entries import in_brief
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.terminal import styled
from namzu_store.render.text import clipped, flat, width


def print_hits(hits: Iterable[Hit], around: Callable[[Hit], Excerpt | None] | None = None) -> None:
    """Sessions come in the order of their best hits."""
    sessions: dict[str, list[Hit]] = {}
    for hit in hits:
        sessions.setdefault(hit.session_id, []).append(hit)
    room = terminal.columns()
    for number, group in enumerate(sessions.values()):
        title = flat(group[0].title or "(untitled)")
        click.echo("\n" * bool(number) + styled(clipped(title, room) if room else title, bold=True))
        for hit in group:
            _print_hit(hit, room)
            if around and (excerpt := around(hit)):
                for line in in_brief(excerpt, room and room - 4):
                    click.echo(f"    {line}")


def _print_hit(hit: Hit, room: int | None) -> None:
    place, facts = f"{hit.session_id[-SHORT_ID:]}#{hit.seq}", flat(f"{hit.kind}  {minute(hit.ts)}")
    facts = clipped(facts, max(1, room - len(place) - 4)) if room else facts
    click.echo(f"  {styled(place, 'cyan')}  {styled(facts, dim=True)}")
    click.echo(f"    {_highlighted(hit, room and room - 4)}")


def _highlighted(hit: Hit, room: int | None) -> str:
    """On a narrow terminal the start gives way, so that the first match stays in sight."""
    text, first = hit.snippet, hit.highlights[0][0] if hit.highlights else 0
    done = max(0, first - room // 3) if room and width(text) > room else 0
    parts = [("…" if done else "", False)]
    for start, end in hit.highlights:
        parts += [(flat(text[done:start]), False), (flat(text[start:end]), True)]
        done = end
    line, left = "", room or sys.maxsize
    for part, marked in [*parts, (flat(text[done:]), False)]:
        if left > 0:
            shown = clipped(part, left)
            line += styled(shown, "yellow", bold=True) if marked else shown
            left -= width(part)
    return line
