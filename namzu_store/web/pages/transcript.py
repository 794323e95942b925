"""A page of a session's transcript."""

from starlette.responses import Response

from namzu_store import Session
from namzu_store.render import blocks, labels
from namzu_store.render.costs import Cost
from namzu_store.web import heading, links, paging, searching
from namzu_store.web.visit import Visit

_FOUND = 100


def _find(visit: Visit, session: Session) -> list[searching.Shown]:
    if not (text := visit.text("find")):
        return []
    _, hits = searching.as_typed(visit.view, text, _FOUND, session=[session.id])
    return [searching.shown(hit, find=text) for hit in sorted(hits, key=lambda hit: hit.seq)]


def page(visit: Visit) -> Response:
    view = visit.view
    head = heading.of(view, visit.parts["id"])
    drill = head.drill
    if unchanged := visit.unchanged(head):
        return unchanged
    session, at, after = drill.session, visit.number("at"), visit.number("after")
    before = paging.END if visit.text("before") == "end" else visit.number("before")
    if session.status == "active" and (at, after, before) == (None, None, None):
        before = paging.END
    if session.bundle:
        target, shown = None, paging.Page([], 0, paging.END, "")
    else:
        target = view.excerpt(session.id, at, 0) if at else None
        shown = paging.page(view, session.id, after, before, target)
    # The turn that the page starts in, too.
    turns = view.turns(session.id, before=shown.low + 1, limit=1) if shown.low else []
    turns += view.turns(session.id, after=shown.low, before=None if shown.is_last else shown.high)
    return visit.page(
        "transcript.html",
        state=head,
        **head._asdict(),
        page=shown,
        blocks=blocks.arranged(
            labels.annotated(shown.entries, head.annotations),
            turns,
            drill.children,
            since=shown.since,
            is_last=shown.is_last,
        ),
        links=links.Pages(session.id, target.seq if target else None),
        at_end=before == paging.END,
        found=_find(visit, session),
        most_found=_FOUND,
        notes=Cost.of(session).footnotes(),
    )
