"""What is not a page: an export, an image, and the whole of a long text."""

import binascii
from base64 import b64decode

from starlette.responses import PlainTextResponse, Response, StreamingResponse

from namzu_store import Entry, InvalidInputError, NotFoundError, transfer
from namzu_store.dialects import images
from namzu_store.render import tools
from namzu_store.web.visit import Visit

_FORMATS: dict[transfer.TextFormat, str] = {"html": "html", "markdown": "md", "json": "json"}


def export(visit: Visit) -> Response:
    session_id = visit.view.ancestry(visit.parts["id"])[-1].id
    kind = visit.choice("format", list(_FORMATS)) or "html"
    parts = transfer.export_text(
        visit.view, session_id, kind, tree=bool(visit.text("tree")), redact=True
    )
    name = f'attachment; filename="session-{session_id[-8:]}.{_FORMATS[kind]}"'
    return StreamingResponse(
        parts, headers={"content-disposition": name}, media_type="application/octet-stream"
    )


def _entry(visit: Visit) -> Entry:
    seq, part = int(visit.parts["seq"]), int(visit.parts["part"])
    entries = visit.view.excerpt(visit.parts["id"], seq, 0).entries
    if part >= len(entries):
        raise NotFoundError(f"line {seq} has no part {part}")
    return entries[part]


def text(visit: Visit) -> Response:
    return PlainTextResponse(tools.readable(_entry(visit)).encode(errors="backslashreplace"))


def image(visit: Visit) -> Response:
    found, number = images.of_body(_entry(visit).body), visit.parts["image"]
    if number >= len(found):
        raise NotFoundError(f"the message has no image {number}")
    try:
        return Response(b64decode(found[number].base64 + "=="), media_type=found[number].media_type)
    except binascii.Error as error:
        raise InvalidInputError(f"the image is not valid base64: {error}") from None
