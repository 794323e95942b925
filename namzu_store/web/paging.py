"""Cuts a transcript into pages that join up, and that keep calls with their results."""

import sys
from bisect import insort
from collections.abc import Iterable
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from namzu_store import Entry, Excerpt, View

END = sys.maxsize
_LINES = 50
_OPENING_LINES, _LINES_BEFORE_TARGET = 20, 8  # about a screen; the script asks for more at once

Step = list[Entry]


class Page(NamedTuple):
    """The entries whose `seq` is over `low`, and up to `high`. The first page has a `low` of 0."""

    entries: list[Entry]
    low: int
    high: int
    since: str
    """The time of the entry before the page."""

    @property
    def is_last(self) -> bool:
        return self.high == END


def _steps(entries: Iterable[Entry]) -> list[Step]:
    return [list(step) for _, step in groupby(entries, attrgetter("seq"))]


def _whole_calls(steps: list[Step], opening: str, closing: str) -> int:
    """How many of the steps to take, so that none opens what a step that is left out closes."""
    unclosed, count = set[str | None](), len(steps)
    for number, step in enumerate(steps, 1):
        unclosed.update(entry.call_id for entry in step if entry.kind == opening)
        unclosed.difference_update(entry.call_id for entry in step if entry.kind == closing)
        if not unclosed and number > len(steps) // 2:
            count = number
    return count


def _after(view: View, session_id: str, seq: int, lines: int) -> tuple[list[Step], int]:
    steps = _steps(view.transcript(session_id, after=seq, limit=lines + 1))
    if len(steps) <= lines:
        return steps, END
    steps = steps[: _whole_calls(steps[:lines], "tool_call", "tool_result")]
    return steps, steps[-1][0].seq


def _before(view: View, session_id: str, seq: int, lines: int) -> tuple[list[Step], Entry | None]:
    """Some steps, and an entry of the step before them."""
    steps = _steps(view.transcript(session_id, before=seq, limit=lines + 1))
    if len(steps) <= lines:
        return steps, None
    count = _whole_calls(steps[:0:-1], "tool_result", "tool_call")
    return steps[-count:], steps[-count - 1][0]


def page(
    view: View, session_id: str, after: int | None, before: int | None, target: Excerpt | None
) -> Page:
    if after is None and before is not None:
        lines = _OPENING_LINES if before == END else _LINES
        steps, previous = _before(view, session_id, before, lines)
        low, high = previous.seq if previous else 0, END if before == END else max(0, before - 1)
    elif after is None and target:
        steps, previous = _before(view, session_id, target.seq, _LINES_BEFORE_TARGET)
        later, high = _after(view, session_id, max(0, target.seq - 1), _OPENING_LINES - len(steps))
        steps, low = steps + later, previous.seq if previous else 0
    else:
        low = after or 0
        steps, high = _after(view, session_id, low, _LINES if low else _OPENING_LINES)
        previous = next(view.transcript(session_id, before=low + 1, limit=1), None) if low else None
    # A search also finds lines that a transcript leaves out, such as titles.
    is_left_out = target and all(step[0].seq != target.seq for step in steps)
    if target and target.entries and is_left_out and low < target.seq <= high:
        insort(steps, target.entries, key=lambda step: step[0].seq)
    return Page(list(chain.from_iterable(steps)), low, high, previous.ts if previous else "")
