"""The line that is shown for a hit."""

import re
from typing import NamedTuple

from namzu_store.index import words
from namzu_store.index.query.syntax import MAX_QUERY
from namzu_store.values import scrub

_SNIPPET = 160
_NEAR = 5 * _SNIPPET  # a character may be four in normal text

Span = tuple[int, int]


class Snippet(NamedTuple):
    text: str
    highlights: tuple[Span, ...]


def of_text(text: str, wanted: str) -> Snippet:
    """Around the very text that is wanted."""
    return _around(text, _first_matches(text, re.escape(wanted)))


def of_words(text: str, pattern: str) -> Snippet:
    """Around a query's words, without colour codes. The index has a code as nothing or a space."""
    text = words.unescaped(text)
    for code in ("", " "):
        plain = words.COLOUR_CODE.sub(code, text).replace("\x1b", " ") if "\x1b" in text else text
        matches = _first_matches(words.normalize(plain), pattern)
        if matches:
            break
    if not plain.isascii():
        origins = words.Origins(plain)
        matches = [(origins.start(start), origins.end(end)) for start, end in matches]
    return _around(plain, matches)


def _first_matches(text: str, pattern: str) -> list[Span]:
    """The first, and those that may be near enough to be shown with it."""
    compiled = re.compile(pattern)
    first = compiled.search(text)
    near = compiled.finditer(text, first.start(), first.end() + _NEAR) if first else ()
    return [found.span() for found in near]


def _around(text: str, matches: list[Span]) -> Snippet:
    first = matches[0] if matches else (0, 0)
    start = max(0, first[0] - _SNIPPET // 3)
    if start:
        start = text.find(" ", start, first[0]) + 1 or start
    end = max(start + _SNIPPET, min(first[1], start + MAX_QUERY))
    line, spans, done = "…" * bool(start), [], start
    for left, right in matches:
        if right > end:
            break
        if done <= left < right:
            line += _flat(text[done:left])
            marked = _flat(text[left:right])
            spans.append((len(line), len(line) + len(marked)))
            line, done = line + marked, right
    return Snippet(line + _flat(text[done:end]).rstrip() + "…" * (end < len(text)), tuple(spans))


def _flat(text: str) -> str:
    return re.sub(r"\s+", " ", scrub(text))
