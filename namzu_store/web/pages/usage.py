"""Cost and tokens over time, and what they went to."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple, get_args

from starlette.responses import Response

from namzu_store import StatsGroup, StatsRow
from namzu_store.dialects import times
from namzu_store.render.costs import Cost
from namzu_store.web import charts
from namzu_store.web.charts import Metric, Period, Span
from namzu_store.web.visit import Visit, address

Split = Literal["model", "project", "agent"]

_RANGES = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "Year", "all": "All"}
_RANKED: tuple[StatsGroup, ...] = ("model", "project", "agent", "session")
_SERIES, _TOOLS = 6, 10


class Part(NamedTuple):
    """A series' share of a column. With no `row`, it is all that the others leave."""

    series: int
    name: str
    row: StatsRow | None
    y: float
    height: float
    url: str


class Column(NamedTuple):
    span: Span
    row: StatsRow | None
    parts: list[Part]
    url: str


class _Usage:
    """The statistics of a span of time, and links to the sessions behind them."""

    def __init__(self, visit: Visit, days: str | None) -> None:
        self._visit, self.filters, self.query = visit, visit.filters(), dict(visit.given_filters)
        if days not in (None, "all"):
            self.query["since"] = str(visit.clock.today - timedelta(int(days or 0) - 1))
            self.filters["since"] = self._moment(self.query["since"])
        self.days = self.by("day")

    def _moment(self, day: date | str) -> str:
        return times.moment(day, self._visit.clock.zone)

    def by(self, group: StatsGroup, **narrower: Any) -> list[StatsRow]:
        return self._visit.view.stats(group, tz=self._visit.tz, **self.filters | narrower)

    def dates(self) -> list[date]:
        """Those with usage, and the ends of the span where it has them."""
        found = [date.fromisoformat(row.key) for row in self.days if row.key]
        if "since" in self.filters and "until" not in self.filters:
            since = self._visit.clock.date(self.filters["since"])
            found += filter(None, (since, self._visit.clock.today))
        return found

    def link(self, span: Span | None = None, **narrower: object) -> str:
        query: dict[str, object] = {**self.query, "metric": self._visit.text("metric")}
        # The first and the last column may lie partly outside the span that was asked for.
        if span and self._moment(span.start) > self.filters.get("since", ""):
            query["since"] = span.start
        if span and self._moment(span.end) < self.filters.get("until", "~"):
            query["until"] = span.end
        return address("/usage/sessions", **query | narrower)


def _columns(
    usage: _Usage, period: Period, metric: Metric, split: Split, series: list[StatsRow]
) -> tuple[list[Column], list[float]]:
    totals = {row.key: row for row in (usage.days if period == "day" else usage.by(period))}
    own = [{row.key: row for row in usage.by(period, **{split: s.key})} for s in series]
    grid = charts.grid(max(charts.size(row, metric) for row in totals.values()))

    def parts(span: Span, total: StatsRow) -> Iterator[Part]:
        rows = [rows.get(span.key) for rows in own]
        sizes = [charts.size(row, metric) if row else 0 for row in rows]
        sizes.append(charts.size(total, metric) - sum(sizes))
        for number, (y, height) in enumerate(charts.stacked(sizes, grid[-1])):
            if height > 0 and number < len(series):
                key, name = series[number].key, series[number].name
                url = usage.link(span, **{split: key})
                yield Part(number, name or key or "", rows[number], y, height, url)
            elif height > 0:
                yield Part(_SERIES, "Other", None, y, height, usage.link(span))

    columns = []
    for span in charts.spans(usage.dates(), period):
        total = totals.get(span.key)
        columns.append(
            Column(span, total, [*parts(span, total)] if total else [], usage.link(span))
        )
    return columns, grid


def _notable(tools: list[StatsRow]) -> list[StatsRow]:
    """The most used, and of the rest those that failed most."""
    failing = sorted(tools[_TOOLS:], key=lambda row: -row.tool_errors)
    return tools[:_TOOLS] + [row for row in failing[: _TOOLS // 2] if row.tool_errors]


def page(visit: Visit) -> Response:
    is_bounded = visit.given_filters.keys() & {"since", "until"}
    days = None if is_bounded else visit.choice("days", list(_RANGES)) or "30"
    usage = _Usage(visit, days)
    if not (usage.days or is_bounded or visit.text("days")):  # a history that ended long ago
        usage = _Usage(visit, days := "all")
    total = Cost.total([Cost.of(row) for row in usage.days])
    metric: Metric = visit.choice("metric", get_args(Metric)) or (
        "cost" if total.estimated else "tokens"
    )
    split: Split = visit.choice("split", get_args(Split)) or "model"
    values: dict[str, Any] = {"ranges": _RANGES, "days": days, "metric": metric, "split": split}
    if not usage.days:
        return visit.page("usage.html", columns=[], period=None, **values)
    period = visit.choice("per", get_args(Period)) or charts.period_for(usage.dates())
    ranked = {
        group: sorted(usage.by(group), key=lambda row: -charts.size(row, metric))
        for group in _RANKED
    }
    series = [row for row in ranked[split] if row.key and charts.size(row, metric)][:_SERIES]
    columns, grid = _columns(usage, period, metric, split, series)
    return visit.page(
        "usage.html",
        usage=usage,
        total=total,
        period=period,
        columns=columns,
        grid=[(100 - 100 * value / grid[-1], charts.label(value, metric)) for value in grid],
        series=series,
        has_other=any(part.row is None for column in columns for part in column.parts),
        ranked=ranked,
        size=charts.size,
        tools=_notable(usage.by("tool")),
        notes=total.footnotes(model for row in usage.days for model in row.unpriced_models),
        **values,
    )
