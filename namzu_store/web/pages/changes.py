"""The forms that change a session."""

from starlette.responses import RedirectResponse, Response

from namzu_store.web.visit import Visit

_WAIT = 2
"""Seconds, for an import that is just adding to the session."""


def _back(visit: Visit, session_id: str) -> Response:
    own, given = f"/sessions/{session_id}", visit.form.get("back", "")
    return RedirectResponse(given if given.startswith(own) else own, 303)


def rename(visit: Visit) -> Response:
    with visit.view.resume(visit.parts["id"], wait=_WAIT, brief=True) as session:
        session.rename(visit.form.get("title", "").strip())
    return _back(visit, session.id)


def retag(visit: Visit) -> Response:
    with visit.view.resume(visit.parts["id"], wait=_WAIT, brief=True) as session:
        if "remove" in visit.form:
            session.untag(visit.form["remove"])
        else:
            session.tag(visit.form.get("add", "").strip())
    return _back(visit, session.id)
