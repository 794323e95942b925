"""Runs the viewer on this machine's loopback address."""

import errno
import socket

import uvicorn

from namzu_store import NamzuError
from namzu_store.web import app
from namzu_store.web.guard import Guard, Tokens
from namzu_store.web.visit import Site

_HOST = "127.0.0.1"
_USUAL_PORT = 7463


def _listen(port: int | None) -> socket.socket:
    """With no port the usual one, so that bookmarks last, or else any."""
    try:
        return socket.create_server((_HOST, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        cause = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise NamzuError(f"cannot listen on port {port}: {cause}") from None


class Server:
    """Listens from the start, so its URL can be opened before it runs."""

    def __init__(self, site: Site, port: int | None) -> None:
        self._socket, self._tokens = _listen(port), Tokens()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port: int = self._socket.getsockname()[1]
        config = uvicorn.Config(
            Guard(app.of(site), self._tokens, self._port),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def url(self, *, for_once: bool = False) -> str:
        token = self._tokens.for_once() if for_once else self._tokens.lasting
        return f"http://{_HOST}:{self._port}/?token={token}"

    def run(self) -> None:
        """Until `stop`, SIGINT or SIGTERM."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
