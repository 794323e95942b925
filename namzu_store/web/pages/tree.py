"""A session among its relatives, on a timeline."""

from starlette.responses import Response

from namzu_store.render import timeline
from namzu_store.render.costs import Cost
from namzu_store.web import heading, links
from namzu_store.web.visit import Visit

_LANES = 200
_BARS_A_LANE = 200


def page(visit: Visit) -> Response:
    view = visit.view
    head = heading.of(view, visit.parts["id"])
    drill = head.drill
    nodes = view.tree(drill.ancestry[0].id)
    if len(nodes) > _LANES and len(drill.ancestry) > 1:
        nodes = view.tree(drill.session.id)
    if unchanged := visit.unchanged(nodes):
        return unchanged
    skip = min(visit.number("skip") or 0, len(nodes) - 1)
    shown = nodes[skip : skip + _LANES]
    sessions = (node.session for node in shown)
    turns = {s.id: view.turns(s.id) for s in sessions if 0 < s.turns <= _BARS_A_LANE}
    return visit.page(
        "tree.html",
        state=nodes,
        **head._asdict(),
        links=links.Pages(drill.session.id),
        nodes=nodes,
        timeline=timeline.laid_out(shown, turns),
        skip=skip,
        lanes_a_page=_LANES,
        notes=Cost.of(nodes[0]).footnotes(),
    )
