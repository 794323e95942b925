"""The sessions behind a bar of the usage page, each with its share of that bar."""

from typing import get_args

from starlette.responses import Response

from namzu_store import StatsRow
from namzu_store.render.costs import Cost
from namzu_store.web import charts
from namzu_store.web.visit import Visit

_ROWS = 50


def page(visit: Visit) -> Response:
    view, filters, skip = visit.view, visit.filters(), visit.number("skip") or 0
    metric: charts.Metric = visit.choice("metric", get_args(charts.Metric)) or "cost"
    tool = filters.get("failed_tool") or filters.get("tool")
    rows = view.stats("session", tz=visit.tz, **filters)
    if "failed_tool" in filters:
        rows = sorted((row for row in rows if row.tool_errors), key=lambda row: -row.tool_errors)
    else:
        rows.sort(key=lambda row: -charts.size(row, metric))
    shown = rows[skip : skip + _ROWS]
    found = view.sessions(None, session=[r.key or "" for r in shown], children=True, archived=True)
    sessions: dict[str | None, object] = {session.id: session for session in found}

    def calls(row: StatsRow) -> StatsRow | None:
        """Of the tool that was asked for, or else of all."""
        if tool is None:
            return row
        own = view.stats("tool", session=[row.key or ""], **filters)
        return next((one for one in own if one.key == tool), None)

    total = Cost.total([Cost.of(row) for row in rows])
    return visit.page(
        "spenders.html",
        count=len(rows),
        total=total,
        tokens=sum(row.tokens or 0 for row in rows),
        tool=tool,
        rows=[(sessions[row.key], row, calls(row)) for row in shown if row.key in sessions],
        later=visit.url(skip=skip + _ROWS) if skip + _ROWS < len(rows) else None,
        notes=total.footnotes(model for row in rows for model in row.unpriced_models),
    )
