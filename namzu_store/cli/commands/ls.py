"""`ls`: list sessions."""

from collections import Counter
from typing import Any

import click

from namzu_store import Session, View
from namzu_store.cli import cost_notes, terminal
from namzu_store.cli.listings import print_sessions
from namzu_store.cli.options import filter_options, json_option, limit_option
from namzu_store.cli.reports import warn_of
from namzu_store.cli.settings import Settings
from namzu_store.render.text import counted


def _is_empty(view: View, s: Session) -> bool:
    """Nothing was asked or answered in it, and nobody has named or marked it."""
    used = s.tokens or s.tool_calls or s.turns_without_usage or s.status != "idle"
    return not (used or s.title or s.tags or s.damaged or view.children(s.id))


def _without_clutter(
    view: View, limit: int, filters: dict[str, Any]
) -> tuple[list[Session], Counter[str]]:
    """The sessions for the table, and how many were left out between them."""
    shown, hidden, after = list[Session](), Counter[str](), None
    while page := view.sessions(limit, after=after, **filters):
        for session in page:
            if session.parent_id and not filters["children"]:
                hidden["orphaned sub-agent"] += 1
            elif _is_empty(view, session):
                hidden["empty session"] += 1
            else:
                shown.append(session)
                if len(shown) == limit:
                    return shown, hidden
        if len(page) != limit:
            break
        after = page[-1].cursor
    return shown, hidden


@click.command()
@limit_option(50)
@click.option(
    "--all",
    "-a",
    "everything",
    is_flag=True,
    help="Also empty sessions, and sub-agents whose parent is gone. --json always has them.",
)
@filter_options(everything=False)
@json_option
@click.pass_obj
def ls(settings: Settings, /, limit: int, everything: bool, as_json: bool, **filters: Any) -> None:
    """List root sessions, last active first.

    \b
    Examples:
      namzu-index ls --repo . --since 7d
      namzu-index ls --agent codex --file src/cart.py
      namzu-index ls --status failed --children --limit 0 --json
    """
    view = settings.view()
    if everything or as_json:
        sessions, hidden = view.sessions(limit, **filters), Counter[str]()
    else:
        sessions, hidden = _without_clutter(view, limit, filters)
    if as_json:
        terminal.print_json(sessions)
    elif sessions:
        print_sessions(sessions)
        terminal.footnotes(cost_notes.of_sessions(view, sessions))
    elif not hidden:
        terminal.note("No sessions.")
    if settings.tenant is None:
        warn_of(settings.store.problems(), most=3)
    if hidden:
        left_out = " and ".join(counted(count, noun) for noun, count in sorted(hidden.items()))
        terminal.say(f"Not shown: {left_out}. `ls --all` shows them.")
