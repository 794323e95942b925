"""`list_sessions` and `usage_stats`."""

from collections.abc import Sequence

from namzu_store import Session, StatsRow
from namzu_store.mcp.arguments import Listing, Usage
from namzu_store.mcp.history import History
from namzu_store.mcp.quoting import answer, field, fitting
from namzu_store.render import costs
from namzu_store.render.costs import Cost

_PERIODS = ("day", "week", "month")


def list_sessions(history: History, given: Listing) -> str:
    filters = given.filters(history.zone)
    sessions = history.view.sessions(given.limit + 1, after=given.after or None, **filters)
    if not sessions:
        return "No sessions. Try fewer filters, or children=true and archived=true."
    blocks = fitting(map(history.described, sessions[: given.limit]))
    notes = [history.zone_note, *_cost_notes(sessions[: len(blocks)])]
    if len(blocks) < len(sessions):
        cursor = field(sessions[len(blocks) - 1].cursor)
        notes.append(f'There are more: call again with after="{cursor}".')
    return answer(blocks, notes)


def usage_stats(history: History, given: Usage) -> str:
    filters = given.filters(history.zone, given.session_id)
    rows = history.view.stats(given.by, tz=history.zone.rules or "local", **filters)
    if not rows:
        return "Nothing was used. Try fewer filters."
    notes = _cost_notes(rows)
    if given.by in _PERIODS:
        rows = rows[::-1]
        notes.append(f"The latest {given.by} comes first. {history.zone_note}")
    page = map(history.screened, rows[given.offset : given.offset + given.limit])
    blocks = fitting(f"{_label(given, row)}: {_totals(given, [row])}" for row in page)
    if (end := given.offset + len(blocks)) < len(rows):
        notes.append(f"There are {len(rows):,} rows: for more, call again with offset={end}.")
    return answer(blocks, [f"Total of all rows: {_totals(given, rows)}", *notes])


def _label(given: Usage, row: StatsRow) -> str:
    name = field(row.name or row.key or "(none)")
    return f"session_id={row.key} {name}" if given.by == "session" else name


def _totals(given: Usage, rows: Sequence[StatsRow]) -> str:
    def total(name: str) -> str:
        return f"{sum(getattr(row, name) for row in rows):,}"

    tools = f"tool calls {total('tool_calls')} ({total('tool_errors')} failed)"
    if given.by == "tool":
        return tools
    return (
        f"cost {costs.shown(*rows)} | tokens {total('tokens')} "
        f"(output {total('completion_tokens')}, cache read {total('cached_tokens')}, "
        f"cache write {total('cache_write_tokens')}) | turns {total('turns')} | {tools}"
    )


def _cost_notes(items: Sequence[Session | StatsRow]) -> list[str]:
    total = Cost.total([Cost.of(item) for item in items])
    return total.footnotes()
