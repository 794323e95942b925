"""Lays out a tree of sessions along time, with the pauses in which none of them worked cut out."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from namzu_store.dialects import times
from namzu_store.model import Session, TreeNode, TurnInfo

Span = tuple[int, int]
"""In milliseconds since 1970."""

_PAUSES_SHARE = 0.12
_LONGEST_PAUSE_SHARE = 0.03
_TICKS = 5


class Bar(NamedTuple):
    """Places are percentages of the width."""

    start: float
    end: float
    turn: TurnInfo | None = None


class Lane(NamedTuple):
    node: TreeNode
    life: Bar
    bars: list[Bar]
    worked: int
    """The milliseconds that its turns took."""
    parent: int | None
    """The number of its parent's lane."""


class Timeline(NamedTuple):
    lanes: list[Lane]
    pauses: list[tuple[Bar, int]]
    """Each with its milliseconds."""
    ticks: list[tuple[float, str]]
    """A place, and its time."""
    worked: int
    """The milliseconds in which any of the sessions worked."""


def _span(start: str, end: str) -> Span | None:
    """None for a time that is none, which another program's log may hold."""
    first, last = times.milliseconds(start), times.milliseconds(end)
    return (first, max(first, last)) if first > 0 else None


def _work(session: Session, turns: Sequence[TurnInfo]) -> list[tuple[Span, TurnInfo | None]]:
    spans = [(_span(turn.started_at, turn.ended_at or session.updated_at), turn) for turn in turns]
    whole = [(_span(session.created_at, session.updated_at), None)]
    return [(span, turn) for span, turn in spans or whole if span]


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


class _Scale:
    """Work is to scale. A pause is too, up to a small width."""

    def __init__(self, busy: list[Span]) -> None:
        self.worked = sum(end - start for start, end in busy)
        share = min(_LONGEST_PAUSE_SHARE, _PAUSES_SHARE / max(1, len(busy) - 1))
        self.longest_pause = max(1000, self.worked) * share
        self._busy, self._offsets, self._width = busy, list[float](), 0.0
        for (start, end), (following, _) in zip(busy, [*busy[1:], busy[-1][::-1]], strict=True):
            self._offsets.append(self._width)
            self._width += end - start + min(following - end, self.longest_pause)

    def place(self, time: int) -> float:
        """Of a time at which some session worked."""
        at = bisect_right(self._busy, time, key=lambda span: span[0]) - 1
        return round(100 * (self._offsets[at] + time - self._busy[at][0]) / (self._width or 1), 3)

    def bar(self, span: Span, turn: TurnInfo | None = None) -> Bar:
        return Bar(self.place(span[0]), self.place(span[1]), turn)

    def tick(self, place: float) -> tuple[float, str]:
        """One that falls in a pause moves to the end of the work before it."""
        offset = self._width * place / 100
        at = bisect_right(self._offsets, offset) - 1
        start, end = self._busy[at]
        time = min(end, start + int(offset - self._offsets[at]))
        return self.place(time), times.from_milliseconds(time)


def laid_out(nodes: Sequence[TreeNode], turns: Mapping[str, Sequence[TurnInfo]]) -> Timeline:
    """A session without `turns` is one bar."""
    work = [_work(node.session, turns.get(node.session.id, ())) for node in nodes]
    busy = _joined(span for spans in work for span, _ in spans)
    scale = _Scale(busy or [(0, 0)])
    numbers: dict[str | None, int] = {node.session.id: at for at, node in enumerate(nodes)}
    lanes = []
    for node, spans in zip(nodes, work, strict=True):
        bars = [scale.bar(span, turn) for span, turn in spans]
        life = Bar(min((b.start for b in bars), default=0), max((b.end for b in bars), default=0))
        worked = sum(end - start for (start, end), _ in spans)
        lanes.append(Lane(node, life, bars, worked, numbers.get(node.session.parent_id)))
    gaps = [(end, start) for (_, end), (start, _) in pairwise(busy)]
    pauses = [(scale.bar((a, b)), b - a) for a, b in gaps if b - a > 2 * scale.longest_pause]
    ticks = dict(scale.tick(100 * n / (_TICKS - 1)) for n in range(_TICKS * bool(busy)))
    return Timeline(lanes, pauses, list(ticks.items()), scale.worked)
