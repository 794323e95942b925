"""The list of sessions, or of a search's hits."""

from starlette.responses import Response

from namzu_store import Session
from namzu_store.render import clutter
from namzu_store.render.costs import Cost
from namzu_store.web import searching
from namzu_store.web.visit import Visit

_ROWS, _HITS, _HITS_A_SESSION = 40, 30, 3


def page(visit: Visit) -> Response:
    return _hits(visit) if visit.text("q") else _list(visit)


def _list(visit: Visit) -> Response:
    view, filters, after = visit.view, visit.filters(), visit.text("after") or None
    if visit.text("all"):
        listed = clutter.Listed(view.sessions(_ROWS, after=after, **filters))
    else:
        listed = clutter.without(view, _ROWS, filters, after)
    state = listed, len(visit.site.problems())
    sessions = listed.sessions
    return visit.unchanged(state) or visit.page(
        "sessions.html",
        state=state,
        sessions=sessions,
        trees={s.id: nodes for s in sessions if len(nodes := view.tree(s.id)) > 1},
        left_out=listed.left_out,
        later=visit.url(after=sessions[-1].cursor) if len(sessions) == _ROWS else None,
        problems=state[1],
        notes=Cost.total([Cost.of(s) for s in sessions if s.tokens]).footnotes(),
        suggestions=_suggestions(sessions),
    )


def _suggestions(sessions: list[Session]) -> dict[str, list[str]]:
    """Values for the filters, from what is in sight."""
    found = {
        name: {getattr(session, name) for session in sessions}
        for name in ("agent", "model", "branch", "thread")
    }
    found["project"] = found["repo"] = {session.cwd for session in sessions}
    found["tag"] = {tag for session in sessions for tag in session.tags}
    return {name: sorted(filter(None, seen)) for name, seen in found.items()}


def _hits(visit: Visit) -> Response:
    view, filters, after = visit.view, visit.filters(), visit.text("after") or None
    text, hits = searching.as_typed(
        view, visit.text("q"), _HITS, after=after, per_session=_HITS_A_SESSION, **filters
    )
    groups: dict[str, list[searching.Shown]] = {}
    for hit in hits:
        groups.setdefault(hit.session_id, []).append(searching.shown(hit))
    sessions = view.sessions(None, session=list(groups), children=True, archived=True)
    by_id = {session.id: session for session in sessions}
    return visit.page(
        "hits.html",
        text=text,
        groups=[(by_id[key], found) for key, found in groups.items() if key in by_id],
        later=visit.url(q=text, after=hits[-1].cursor) if len(hits) == _HITS else None,
        cold=view.count_cold(**filters),
        problems=len(visit.site.problems()),
        suggestions=_suggestions(sessions),
    )
