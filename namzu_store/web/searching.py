"""Search as someone types it."""

from typing import Any, NamedTuple

from namzu_store import Hit, View
from namzu_store.web.links import to_hit


class Shown(NamedTuple):
    hit: Hit
    url: str
    pieces: list[tuple[str, bool]]
    """Its snippet, and whether each piece matched."""


def shown(hit: Hit, **query: object) -> Shown:
    pieces, done = [], 0
    for start, end in hit.highlights:
        pieces += [(hit.snippet[done:start], False), (hit.snippet[start:end], True)]
        done = end
    return Shown(hit, to_hit(hit, **query), [*pieces, (hit.snippet[done:], False)])


def as_typed(view: View, text: str, limit: int, **how: Any) -> tuple[str, list[Hit]]:
    """The search that was run, and its hits. A last word that finds nothing may be unfinished."""
    hits = view.search(text, limit, **how)
    if hits or how.get("after") or not text[-1].isalnum() or text.count('"') % 2:
        return text, hits
    return f"{text}*", view.search(f"{text}*", limit, **how)
