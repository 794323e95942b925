"""The line that is shown for a hit."""

import re
from typing import NamedTuple

from namzu_store.index.query.syntax import MAX_QUERY
from namzu_store.values import scrub

_SNIPPET = 160


class Snippet(NamedTuple):
    text: str
    highlights: tuple[tuple[int, int], ...]


def of_text(text: str, wanted: str) -> Snippet:
    return snippet(text, text, re.compile(re.escape(wanted)))


def snippet(text: str, searched: str, pattern: re.Pattern[str]) -> Snippet:
    """One line of `text` around the first match in `searched`, which is of the same length."""
    first = pattern.search(searched)
    start = max(0, first.start() - _SNIPPET // 3) if first else 0
    if first and start:
        start = text.find(" ", start, first.start()) + 1 or start
    end = max(start + _SNIPPET, min(first.end(), start + MAX_QUERY) if first else 0)
    line, spans, done = "…" * bool(start), [], start
    for found in pattern.finditer(searched, start, end + 1):
        if found.end() <= end:
            line += _flat(text[done : found.start()])
            marked = _flat(text[found.start() : found.end()])
            spans.append((len(line), len(line) + len(marked)))
            line, done = line + marked, found.end()
    return Snippet(line + _flat(text[done:end]).rstrip() + "…" * (end < len(text)), tuple(spans))


def _flat(text: str) -> str:
    return re.sub(r"\s+", " ", scrub(text))
