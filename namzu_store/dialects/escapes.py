"""Reads a text through its escapes, and tells where each part of what was read came from."""

import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from namzu_store.dialects.text import COLOUR_PATTERN

_DEEPEST_JSON, _DEEPEST_MIX = 8, 3
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


class _Escape(NamedTuple):
    pattern: re.Pattern[str]
    meaning: Callable[[str], str]


def _of_backslash(escape: str) -> str:
    if escape[1] == "u":
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "surrogatepass")
    return _LETTERS.get(escape[1], escape[1])


def _of_bytes(escape: str) -> str:
    return bytes.fromhex(re.sub(r"%|\\x", "", escape)).decode(errors="replace")


_BACKSLASH = _Escape(
    re.compile(
        r"""\\(?:u(?i:d[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|[\da-f]{4})|[nrtbf"'/\\])""", re.A
    ),
    _of_backslash,
)
_OTHERS = (
    *(
        _Escape(re.compile(rf"{sign}(?i:[0-7c-f][\da-f](?:{sign}[89ab][\da-f])*)", re.A), _of_bytes)
        for sign in ("%", r"\\x")
    ),
    _Escape(re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});"), html.unescape),
    _Escape(re.compile(COLOUR_PATTERN), lambda _: ""),
)


class Reading:
    """`text` is that of `outer` with one kind of escape undone once."""

    def __init__(self, text: str, outer: "tuple[Reading, _Escape] | None" = None) -> None:
        self.text, self._outer = text, outer

    def through(self, escape: _Escape) -> "Reading | None":
        text, count = escape.pattern.subn(lambda found: escape.meaning(found[0]), self.text)
        return Reading(text, (self, escape)) if count else None

    @cached_property
    def _escapes(self) -> list[tuple[int, int, int, int]]:
        """The start and end of each one here, and in the outer text."""
        assert self._outer
        (outer, escape), places, lost = self._outer, [(0, 0, 0, 0)], 0
        for found in escape.pattern.finditer(outer.text):
            start = found.start() - lost
            end = start + len(escape.meaning(found[0]))
            places.append((start, end, *found.span()))
            lost = found.end() - end
        return places

    def _origin(self, place: int) -> tuple[int, int]:
        last = bisect_right(self._escapes, place, key=lambda escape: escape[0]) - 1
        _, end, outer_start, outer_end = self._escapes[last]
        if place < end:
            return outer_start, outer_end
        return outer_end + place - end, outer_end + place - end + 1

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a part stands in the text as it was given. It takes each escape whole."""
        if self._outer is None:
            return start, end
        return self._outer[0].span(self._origin(start)[0], self._origin(end - 1)[1])


def _mixed(reading: Reading, depth: int, seen: dict[int, int]) -> Iterator[Reading]:
    """Most orders of undoing give the same text, so `seen` has how deep each was followed."""
    key = hash(reading.text)
    if key not in seen:
        yield reading
    if seen.get(key, -1) < depth:
        seen[key] = depth
        for escape in (_BACKSLASH, *_OTHERS) if depth else ():
            if inner := reading.through(escape):
                yield from _mixed(inner, depth - 1, seen)


def readings(text: str) -> Iterator[Reading]:
    """The text itself first. JSON may be in JSON, and a few layers of any kinds in that."""
    reading: Reading | None = Reading(text)
    seen: dict[int, int] = {}
    for _ in range(_DEEPEST_JSON):
        if reading is None:
            return
        yield from _mixed(reading, _DEEPEST_MIX, seen)
        reading = reading.through(_BACKSLASH)
