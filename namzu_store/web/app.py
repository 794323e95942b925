"""The viewer's addresses, and what it makes of the library's errors."""

from collections.abc import Callable
from typing import get_args
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import namzu_store
from namzu_store import InvalidInputError, NamzuError, NotFoundError
from namzu_store.dialects.sources import AGENTS
from namzu_store.render import templating
from namzu_store.web import assets
from namzu_store.web.pages import (
    changes,
    downloads,
    outline,
    problems,
    sessions,
    spenders,
    transcript,
    tree,
    usage,
)
from namzu_store.web.visit import TEXT_FILTERS, Site, Visit, address

Page = Callable[[Visit], Response]

_LONGEST_FORM = 64 << 10
_STATUS_OF = {
    namzu_store.NotFoundError: 404,
    namzu_store.TenantIsolationError: 404,
    namzu_store.AmbiguousIdError: 400,
    namzu_store.InvalidInputError: 400,
    namzu_store.SessionBusyError: 409,
    namzu_store.RefusedError: 409,
}


def _missing(visit: Visit) -> Response:
    raise NotFoundError("the viewer has no page at this address")


_PAGES: dict[str, Page] = {
    "/": sessions.page,
    "/usage": usage.page,
    "/usage/sessions": spenders.page,
    "/problems": problems.page,
    "/sessions/{id}": transcript.page,
    "/sessions/{id}/outline": outline.page,
    "/sessions/{id}/tree": tree.page,
    "/sessions/{id}/export": downloads.export,
    "/sessions/{id}/lines/{seq:int}/{part:int}": downloads.text,
    "/sessions/{id}/lines/{seq:int}/{part:int}/images/{image:int}": downloads.image,
    "/{rest:path}": _missing,
}
_FORMS: dict[str, Page] = {
    "/sessions/{id}/title": changes.rename,
    "/sessions/{id}/tags": changes.retag,
}


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > _LONGEST_FORM:
            raise InvalidInputError(f"a form holds {_LONGEST_FORM:,} bytes at most")
    return dict(parse_qsl(body.decode(errors="replace")))


def of(site: Site) -> Starlette:
    templates, files = templating.environment(__package__), assets.Assets()
    templates.globals |= {
        "address": address,
        "asset": files.url,
        "zip": zip,
        "AGENTS": AGENTS,
        "STATUSES": get_args(namzu_store.Status),
        "TEXT_FILTERS": TEXT_FILTERS,
    }

    def route(path: str, page: Page, method: str) -> Route:
        async def answer(request: Request) -> Response:
            visit = Visit(request, site, templates)
            try:
                visit.form = await _form(request) if method == "POST" else {}
                return await run_in_threadpool(page, visit)
            except NamzuError as error:
                status = next((n for kind, n in _STATUS_OF.items() if isinstance(error, kind)), 500)
                return visit.page("error.html", status=status, code=status, message=str(error))

        return Route(path, answer, methods=[method])

    return Starlette(
        routes=[
            Route("/assets/{name}", files.answer),
            *(route(path, page, "POST") for path, page in _FORMS.items()),
            *(route(path, page, "GET") for path, page in _PAGES.items()),
        ]
    )
