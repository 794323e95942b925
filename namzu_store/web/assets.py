"""The viewer's style, script and icon, at addresses that change when they do."""

import zlib
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from namzu_store.render import templating

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_SCRIPTS = ("lists", "transcript", "controls")


class Assets:
    def __init__(self) -> None:
        def read(name: str) -> str:
            return (files(__package__) / "static" / name).read_text("utf-8")

        self._texts = {
            "viewer.css": templating.style() + read("pages.css") + read("charts.css"),
            "viewer.js": "".join(read(f"{name}.js") for name in _SCRIPTS),
            "icon.svg": read("icon.svg"),
        }
        self._version = zlib.crc32("".join(self._texts.values()).encode())

    def url(self, name: str) -> str:
        return f"/assets/{name}?{self._version:x}"

    async def answer(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self._texts:
            return Response(status_code=404)
        kept = {"cache-control": "private, max-age=31536000, immutable"}
        return Response(self._texts[name], headers=kept, media_type=_TYPES[name.rpartition(".")[2]])
