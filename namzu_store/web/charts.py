"""The geometry of the usage page's charts, in percentages, so that they fit any width."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple

from namzu_store import StatsRow
from namzu_store.render import wording

Metric = Literal["cost", "tokens"]
Period = Literal["day", "week", "month"]

_MOST_COLUMNS = 400
_LAST_DAY = date(9999, 11, 30)  # the month after it still has a first day


def size(row: StatsRow, metric: Metric) -> float:
    return max(0, (row.estimated_cost if metric == "cost" else row.tokens) or 0)


def label(value: float, metric: Metric) -> str:
    if metric == "tokens":
        return wording.amount(value)
    return (
        f"${value:,.2f}"
        if value % 1 and value >= 0.01
        else f"${value:,.10f}".rstrip("0").rstrip(".")
    )


class Span(NamedTuple):
    """A day, a week or a month. `key` is as `stats` gives it."""

    key: str
    start: date
    end: date

    @classmethod
    def around(cls, day: date, period: Period) -> "Span":
        day = min(day, _LAST_DAY)
        if period == "month":
            start = day.replace(day=1)
            return cls(start.isoformat()[:7], start, (start + timedelta(31)).replace(day=1))
        start = day - timedelta(day.weekday() * (period == "week"))
        return cls(start.isoformat(), start, start + timedelta(7 if period == "week" else 1))

    def name(self, today: date) -> str:
        if len(self.key) == 7:
            return f"{self.start:%b %Y}"
        return f"{self.start.day} {self.start:%b}" + f" ’{self.start:%y}" * (
            self.start.year != today.year
        )


def period_for(days: Sequence[date]) -> Period:
    length = (max(days) - min(days)).days
    return "day" if length <= 92 else "week" if length <= 550 else "month"


def spans(days: Sequence[date], period: Period) -> list[Span]:
    """From the first day to the last. Where that would be too many, the idle ones are left out."""
    found, last = [Span.around(min(days), period)], max(days)
    while found[-1].end <= last and len(found) <= _MOST_COLUMNS:
        found.append(Span.around(found[-1].end, period))
    if len(found) > _MOST_COLUMNS:
        return sorted({Span.around(day, period) for day in days})[-_MOST_COLUMNS:]
    return found


def grid(largest: float) -> list[float]:
    """Round values from 0 to at least `largest`."""
    if largest <= 0:
        return [0, 1]
    power = 10 ** math.floor(math.log10(largest / 4))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * 5 >= largest)
    return [round(step * n, 10) for n in range(math.ceil(largest / step - 1e-9) + 1)]


def stacked(sizes: Sequence[float], top: float) -> Iterator[tuple[float, float]]:
    """The (y, height) of each part of a column, from the bottom up."""
    y = 100.0
    for part in sizes:
        height = 100 * part / top
        y -= height
        yield round(y, 3), round(height, 3)
