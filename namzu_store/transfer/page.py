"""A session as one HTML page with no scripts and nothing to fetch."""

from collections.abc import Iterator
from datetime import datetime
from html import escape
from importlib.resources import files

from namzu_store.api.view import View
from namzu_store.model import Entry, Session, TreeNode, TurnInfo
from namzu_store.transfer import lines

ONE_LINERS = ("child", "notice", "damage")
_HEADINGS = {
    "prompt": "User",
    "answer": "Assistant",
    "system": "Context",
    "tool_call": "Call",
    "tool_result": "Result",
}
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def entries(store: View, session: Session) -> Iterator[Entry]:
    if session.bundle:
        return iter([Entry(0, session.updated_at, "notice", "The session is in cold storage.")])
    return store.transcript(session.id)


def heading_of(entry: Entry) -> str:
    heading = _HEADINGS.get(entry.kind, entry.kind.capitalize())
    failed = entry.is_error and entry.kind == "tool_result"
    return " ".join(filter(None, (heading, entry.name, "(failed)" * failed)))


def _money(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.4f}"


def facts(node: TreeNode) -> list[tuple[str, str]]:
    s = node.session
    known = {
        "Session": s.id,
        "Project": s.cwd or s.project,
        "Status": s.status,
        "Started": s.created_at,
        "Tokens": f"{s.tokens:,}",
        "Cost": _money(s.cost),
        "Tags": ", ".join(s.tags),
        "Summary": s.summary.text if s.summary else "",
    }
    return [(name, fact) for name, fact in known.items() if fact]


def _entry(entry: Entry) -> str:
    heading, said = escape(heading_of(entry)), escape(entry.text)
    classes = entry.kind + " failed" * entry.is_error
    if entry.kind in ONE_LINERS:
        return f'<p class="aside {classes}">{heading}: {said}</p>\n'
    if entry.kind in ("prompt", "answer"):
        time = f"<time>{escape(entry.ts[11:19])}</time>"
        return f'<article class="{classes}"><h3>{heading} {time}</h3><div>{said}</div></article>\n'
    summary = f"<summary>{heading} <span>{escape(entry.text[:160])}</span></summary>"
    return f'<details class="{classes}">{summary}<pre>\n{said}</pre></details>\n'


def _seconds(turn: TurnInfo) -> str:
    started, ended = lines.when(turn.started_at, ""), lines.when(turn.ended_at, "")
    if not (started and ended):
        return ""
    took = datetime.fromisoformat(ended) - datetime.fromisoformat(started)
    return f"{took.total_seconds():,.1f} s"


def _timeline(turns: list[TurnInfo]) -> Iterator[str]:
    """Bars show cost, or tokens where nothing was priced."""
    sizes = [turn.cost or 0 for turn in turns]
    sizes = sizes if any(sizes) else [turn.tokens for turn in turns]
    largest = max(sizes, default=0) or 1
    yield '<h3>Turns</h3><ol class="timeline">\n'
    for turn, size in zip(turns, sizes, strict=True):
        when = escape(turn.started_at[:19].replace("T", " "))
        about = " · ".join(filter(None, (turn.model, turn.status, _seconds(turn))))
        yield (
            f'<li class="{turn.status}"><span>{when} <small>{escape(about)}</small></span>'
            f'<span class="bar"><i style="width:{max(0, size / largest):.1%}"></i></span>'
            f"<span>{_money(turn.cost)} <small>{turn.tokens:,} tokens</small></span></li>\n"
        )
    yield "</ol>\n"


def _tree(nodes: list[TreeNode], told: set[str]) -> Iterator[str]:
    yield "<nav><h2>Sessions</h2><ul>\n"
    for node in nodes:
        title, key = escape(node.session.title or "Untitled"), escape(node.session.id)
        name = f'<a href="#s-{key}">{title}</a>' if node.session.id in told else title
        totals = f"{node.total_tokens:,} tokens · {_money(node.total_cost)}"
        indent = f'style="margin-left:{min(node.level, 8)}em"'
        yield f"<li {indent}>{name}<br><small>{totals}</small></li>\n"
    yield "</ul></nav>\n"


def html(store: View, nodes: list[TreeNode], told: list[TreeNode]) -> Iterator[str]:
    style = files("namzu_store.transfer").joinpath("page.css").read_text(encoding="utf-8")
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{escape(nodes[0].session.title or 'Session')}</title>\n"
        f"<style>\n{style}</style></head><body>\n"
    )
    yield from _tree(nodes, {node.session.id for node in told})
    yield "<main>\n"
    for node in told:
        session, tag = node.session, "h2" if node.level else "h1"
        title = escape(session.title or "Untitled")
        yield f'<section id="s-{escape(session.id)}"><{tag}>{title}</{tag}>'
        listed = "".join(f"<dt>{name}</dt><dd>{escape(fact)}</dd>" for name, fact in facts(node))
        yield f"\n<dl>{listed}</dl>\n"
        yield from _timeline(store.turns(session.id))
        yield from map(_entry, entries(store, session))
        yield "</section>\n"
    yield "</main></body></html>\n"
