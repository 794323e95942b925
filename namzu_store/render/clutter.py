"""Leaves out of a list for people the sessions that would only crowd it."""

from collections import Counter
from typing import Any, NamedTuple

from namzu_store.api.view import View
from namzu_store.model import Session
from namzu_store.render.text import counted


class Listed(NamedTuple):
    sessions: list[Session]
    left_out: str = ""
    """Says how many were left out between them, if any."""


def _is_empty(view: View, s: Session) -> bool:
    """Nothing was asked or answered in it, and nobody has named or marked it."""
    used = s.tokens or s.tool_calls or s.turns_without_usage or s.status != "idle"
    return not (used or s.title or s.tags or s.damaged or view.children(s.id))


def without(view: View, limit: int, filters: dict[str, Any], after: str | None = None) -> Listed:
    shown, hidden = list[Session](), Counter[str]()
    while page := view.sessions(limit, after=after, **filters):
        for session in page:
            if session.parent_id and not filters.get("children"):
                hidden["orphaned sub-agent"] += 1
            elif _is_empty(view, session):
                hidden["empty session"] += 1
            else:
                shown.append(session)
                if len(shown) == limit:
                    break
        if len(page) != limit or len(shown) == limit:
            break
        after = page[-1].cursor
    return Listed(shown, " and ".join(counted(n, noun) for noun, n in sorted(hidden.items())))
