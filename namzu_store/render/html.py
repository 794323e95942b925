"""A session as one HTML page with no scripts and nothing to fetch."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from html import escape
from importlib.resources import files

from namzu_store.dialects import times
from namzu_store.model import Entry, TreeNode, TurnInfo
from namzu_store.render import costs
from namzu_store.render.transcript import ONE_LINERS, Transcript, facts, heading_of

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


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
    started, ended = times.when(turn.started_at, ""), times.when(turn.ended_at, "")
    if not (started and ended):
        return ""
    took = datetime.fromisoformat(ended) - datetime.fromisoformat(started)
    return f"{took.total_seconds():,.1f} s"


def _timeline(turns: list[TurnInfo]) -> Iterator[str]:
    """Bars show cost, or tokens where nothing was priced."""
    sizes = [turn.estimated_cost or 0 for turn in turns]
    sizes = sizes if any(sizes) else [turn.tokens for turn in turns]
    largest = max(sizes, default=0) or 1
    yield '<h3>Turns</h3><ol class="timeline">\n'
    for turn, size in zip(turns, sizes, strict=True):
        when = escape(turn.started_at[:19].replace("T", " "))
        about = " · ".join(filter(None, (turn.model, turn.status, _seconds(turn))))
        yield (
            f'<li class="{turn.status}"><span>{when} <small>{escape(about)}</small></span>'
            f'<span class="bar"><i style="width:{max(0, size / largest):.1%}"></i></span>'
            f"<span>{escape(costs.shown(turn))} <small>{turn.tokens:,} tokens</small></span></li>\n"
        )
    yield "</ol>\n"


def _tree(nodes: list[TreeNode], shown: Collection[str]) -> Iterator[str]:
    yield "<nav><h2>Sessions</h2><ul>\n"
    for node in nodes:
        title, key = escape(node.session.title or "Untitled"), escape(node.session.id)
        name = f'<a href="#s-{key}">{title}</a>' if node.session.id in shown else title
        totals = f"{node.total_tokens:,} tokens · {escape(costs.shown(node))}"
        indent = f'style="margin-left:{min(node.level, 8)}em"'
        yield f"<li {indent}>{name}<br><small>{totals}</small></li>\n"
    yield "</ul></nav>\n"


def page(
    nodes: list[TreeNode], shown: Collection[str], transcripts: Iterable[Transcript]
) -> Iterator[str]:
    """A tree of sessions, then the transcripts of those whose ids are in `shown`."""
    style = files("namzu_store.render").joinpath("page.css").read_text(encoding="utf-8")
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{escape(nodes[0].session.title or 'Session')}</title>\n"
        f"<style>\n{style}</style></head><body>\n"
    )
    yield from _tree(nodes, shown)
    yield "<main>\n"
    for node, turns, entries in transcripts:
        session, tag = node.session, "h2" if node.level else "h1"
        title = escape(session.title or "Untitled")
        yield f'<section id="s-{escape(session.id)}"><{tag}>{title}</{tag}>'
        listed = "".join(f"<dt>{name}</dt><dd>{escape(fact)}</dd>" for name, fact in facts(node))
        yield f"\n<dl>{listed}</dl>\n"
        yield from _timeline(turns)
        yield from map(_entry, entries)
        yield "</section>\n"
    yield "</main></body></html>\n"
