"""The prompts of a session, by the page. The transcript shows them at its side."""

from starlette.responses import Response

from namzu_store import Entry, TurnInfo, View
from namzu_store.web import heading, links
from namzu_store.web.visit import Visit

_TURNS = 40
_LINES_TO_THE_PROMPT = 6


def _prompt(view: View, session_id: str, turn: TurnInfo, end: int | None) -> Entry | None:
    for lines in (1, _LINES_TO_THE_PROMPT):
        for entry in view.transcript(session_id, after=turn.seq, before=end, limit=lines):
            if entry.kind == "prompt":
                return entry
    return None


def page(visit: Visit) -> Response:
    view = visit.view
    head = heading.of(view, visit.parts["id"])
    drill = head.drill
    session, after, before = drill.session, visit.number("after"), visit.number("before")
    if (near := visit.number("near")) and session.turns > _TURNS:
        earlier = view.turns(session.id, before=near + 1, limit=_TURNS // 2)
        after = earlier[0].seq - 1 if earlier else None
    turns = view.turns(session.id, after=after, before=before, limit=_TURNS)
    following = view.turns(session.id, after=turns[-1].seq, limit=1) if turns else []
    ends = [turn.seq for turn in turns[1:] + following]
    return visit.page(
        "outline.html",
        **head._asdict(),
        links=links.Pages(session.id),
        prompts=[
            (turn, None if session.bundle else _prompt(view, session.id, turn, end))
            for turn, end in zip(turns, [*ends, None], strict=False)
        ],
    )
