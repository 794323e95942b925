"""The images that a message body holds in itself. One that is only named by a URL is not."""

import re
from typing import Any, NamedTuple

from namzu_store.model import Body

# No SVG, which can hold scripts.
_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,([A-Za-z0-9+/=\s]+)")
TYPE_KEYS = ("media_type", "mediaType", "mime_type", "mimeType")
_DATA_KEYS = ("data", "base64", "image", "image_url", "url")


class Image(NamedTuple):
    media_type: str
    base64: str


def of_body(body: Body | None) -> list[Image]:
    """In the order of the body, those in tools' results included."""
    found: list[Image] = []
    pending: list[Any] = [body.get("attachments"), body.get("content")] if body else []
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, dict):
            if image := _image(item):
                found.append(image)
            else:
                pending += reversed(item.values())
    return found


def only_images(body: Body | None) -> Body:
    return {"attachments": [{"mediaType": kind, "data": data} for kind, data in of_body(body)]}


def _image(block: dict[str, Any]) -> Image | None:
    media_type = next((block[key] for key in TYPE_KEYS if key in block), None)
    for key in _DATA_KEYS:
        if isinstance(data := block.get(key), str):
            url = data if data.startswith("data:") else f"data:{media_type};base64,{data}"
            if found := _DATA_URL.fullmatch(url):
                return Image(found[1], found[2])
    return None
