"""Times and amounts, as short as a page wants them."""

from datetime import UTC, date, datetime

from namzu_store.dialects import times
from namzu_store.dialects.zones import Zone


def amount(number: float) -> str:
    for size, mark in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{mark}" if abs(number) < size * 999.5 else f"{number:,.0f}"
    return f"{number:.0f}"


def duration(milliseconds: float) -> str:
    seconds = round(milliseconds / 1000)
    if milliseconds < 9950:
        return f"{milliseconds / 1000:.1f} s".replace(".0", "")
    for size, unit, part, small in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "min"),
        (60, "min", 1, "s"),
    ):
        if seconds >= size:
            rest = seconds % size // part
            return f"{seconds // size} {unit}" + f" {rest} {small}" * bool(rest)
    return f"{seconds} s"


def between(start: str, end: str | None) -> str:
    first, last = times.milliseconds(start), times.milliseconds(end or "")
    return duration(last - first) if 0 < first <= last else ""


class Clock:
    """Writes a log's times in a zone. What is no time, as in another program's log, stays as is."""

    def __init__(self, zone: Zone) -> None:
        self.zone, self.today = zone, zone.local(datetime.now(UTC)).date()

    def _local(self, ts: str) -> datetime | None:
        try:
            return self.zone.local(datetime.fromisoformat(ts))
        except (ValueError, OverflowError):
            return None

    def date(self, ts: str) -> date | None:
        at = self._local(ts)
        return at.date() if at else None

    def day(self, ts: str) -> str:
        at = self._local(ts)
        return f"{at.day} {at:%b}" if at else ""

    def time(self, ts: str) -> str:
        at = self._local(ts)
        return f"{at:%H:%M:%S}" if at else ts[:24]

    def moment(self, ts: str) -> str:
        at = self._local(ts)
        return f"{at.day} {at:%b %Y, %H:%M}" if at else ts[:24]

    def recent(self, ts: str) -> str:
        at = self._local(ts)
        if at is None:
            return ts[:24]
        if at.year != self.today.year:
            return f"{at.day} {at:%b %Y}"
        day = {0: "Today", 1: "Yesterday"}.get((self.today - at.date()).days, f"{at.day} {at:%b}")
        return f"{day}, {at:%H:%M}"
