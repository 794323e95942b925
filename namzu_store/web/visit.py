"""One request: what its URL asks for, and the page that answers it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from jinja2 import Environment
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from namzu_store import InvalidInputError, Problem, Store, View
from namzu_store.dialects import times, zones
from namzu_store.render.wording import Clock

T = TypeVar("T", bound=str)

TEXT_FILTERS = (
    "project", "agent", "model", "branch", "file", "repo", "tool", "failed_tool", "tag", "thread",
)  # fmt: skip
FILTERS = (*TEXT_FILTERS, "since", "until", "status", "children", "archived")


class Site(NamedTuple):
    view: View
    command: str = "namzu-index"
    """How to run a command on this home."""
    tz: str | None = None
    """Outranks the browser's."""

    def problems(self) -> list[Problem]:
        """A tenant is not told of the home's."""
        return self.view.problems() if isinstance(self.view, Store) else []


def address(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


class Visit:
    def __init__(self, request: Request, site: Site, templates: Environment) -> None:
        self.site, self.view = site, site.view
        self._request, self._templates = request, templates
        self.path: str = request.scope["path"]
        self.parts = request.path_params
        self.form: dict[str, str] = {}
        self.tz = site.tz or self._browsers_zone() or "local"
        self.clock = Clock(zones.zone(self.tz))
        self.given_filters = {name: self.text(name) for name in FILTERS if self.text(name)}

    def _browsers_zone(self) -> str | None:
        with suppress(InvalidInputError):  # a browser may know newer zones than this machine does
            if name := self._request.cookies.get("namzu-tz"):
                zones.zone(name)
                return name
        return None

    def text(self, name: str) -> str:
        return self._request.query_params.get(name, "").strip()

    def texts(self, name: str) -> list[str]:
        return self._request.query_params.getlist(name)

    def number(self, name: str) -> int | None:
        given = self.text(name)
        if given and not (given.isascii() and given.isdigit() and len(given) < 19):
            raise InvalidInputError(f"{name} must be a whole number, not {given!r:.40}")
        return int(given) if given else None

    def choice(self, name: str, options: Sequence[T]) -> T | None:
        given = self.text(name)
        if given and given not in options:
            raise InvalidInputError(f"{name} is one of {', '.join(options)}, not {given!r:.40}")
        return next((option for option in options if option == given), None)

    def filters(self) -> dict[str, Any]:
        """As the library takes them, with dates in the reader's zone."""
        found: dict[str, Any] = dict(self.given_filters)
        for name in found.keys() & {"since", "until"}:
            found[name] = times.moment(found[name], self.clock.zone)
        for name in found.keys() & {"children", "archived"}:
            found[name] = self.choice(name, ("yes", "no")) == "yes"
        return found

    def url(self, path: str | None = None, **changes: object) -> str:
        """This page's address, or another's with this one's query. None takes a part out."""
        query: dict[str, object] = {name: self.texts(name) for name in self._request.query_params}
        query = {name: given for name, given in query.items() if given != [""]}
        return address(path or self.path, **query | changes)

    def _tag(self, state: object) -> str:
        return f'"{hashlib.sha256(repr((state, self.tz, self.clock.today)).encode()).hexdigest()}"'

    def unchanged(self, state: object) -> Response | None:
        """Spares a page that is polled the work of being made again from the same `state`."""
        tag = self._tag(state)
        if self._request.headers.get("if-none-match") == tag:
            return Response(status_code=304, headers={"etag": tag})
        return None

    def page(
        self, name: str, *, state: object = None, status: int = 200, **values: Any
    ) -> Response:
        html = self._templates.get_template(name).render(visit=self, clock=self.clock, **values)
        return HTMLResponse(html, status, None if state is None else {"etag": self._tag(state)})
