"""Lets in only the person who started the viewer, and tells their browser to trust nothing else."""

import re
import secrets
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    b"cache-control": b"no-store",  # or private logs would be left in the browser's cache
    b"content-security-policy": _POLICY.encode(),
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",  # with no-referrer, a form's Origin would be null
    b"x-content-type-options": b"nosniff",
}
# Any port, for a tunnel. Another name may be a stranger's that now points at this machine.
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d{1,5})?", re.I)


def _is_same(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), token.encode())


class Tokens:
    def __init__(self) -> None:
        self.lasting = secrets.token_urlsafe(24)
        self._for_once: list[str] = []

    def for_once(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        self._for_once.append(secrets.token_urlsafe(24))
        return self._for_once[-1]

    def redeem(self, given: str) -> bool:
        for token in self._for_once:
            if _is_same(given, token):
                self._for_once.remove(token)
                return True
        return _is_same(given, self.lasting)


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, port: int) -> None:
        self._app, self._tokens = app, tokens
        self._cookie = f"namzu-{port}"  # a host's ports share their cookies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
            await send(message)

        answer = self._instead(Request(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _instead(self, request: Request) -> Response | None:
        """The answer to a request that is not to reach the pages."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOOPBACK.fullmatch(host):
            return PlainTextResponse("The viewer answers only as 127.0.0.1 or localhost.", 403)
        only_reads = request.method in ("GET", "HEAD")
        if origin != f"http://{host}" and not (origin is None and only_reads):
            return PlainTextResponse("The viewer takes this only from its own pages.", 403)
        if only_reads and self._tokens.redeem(request.query_params.get("token", "")):
            return self._admit(request)
        if not _is_same(request.cookies.get(self._cookie, ""), self._tokens.lasting):
            return PlainTextResponse("Open the whole URL that `namzu-index serve` printed.", 403)
        return None

    def _admit(self, request: Request) -> Response:
        """Moves the token out of the address, so that links can be copied."""
        query = urlencode(
            [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        )
        path = quote("/" + request.scope["path"].lstrip("/"))  # two slashes would name a host
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        # Lax, so that a link from a note or a chat opens. What writes must also pass as to Origin.
        response.set_cookie(self._cookie, self._tokens.lasting, httponly=True, samesite="lax")
        return response
