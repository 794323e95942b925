"""The content of a message in any dialect, as text, media and blocks that only Anthropic reads."""

import re
from typing import Any, NamedTuple

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.dialects.images import TYPE_KEYS
from namzu_store.model import Body, MessageShape

PDF = "application/pdf"
PICTURES = ("image/jpeg", "image/png", "image/gif", "image/webp")

_HOLDERS = ("source", "image_url", "file", "input_audio")
_DATA_KEYS = ("data", "base64", "image", "file_data")
_URL_KEYS = ("image_url", "file_url", "url")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_MEDIA_BLOCKS = (text.BINARY_BLOCKS | {"computer_screenshot"}) - {"redacted_thinking"}
_THOUGHTS = {"thinking": ("thinking", "signature"), "redacted_thinking": ("data",)}


class Media(NamedTuple):
    """Has base64 `data`, a public `url`, a file's id at one vendor, or none of them."""

    kind: str
    media_type: str = ""
    data: str = ""
    url: str = ""
    uploaded: tuple[MessageShape, str] | None = None
    name: str = ""
    detail: str = ""

    @property
    def mark(self) -> str:
        """Stands in its place where the vendor cannot take it."""
        return f"[{self.kind}: {self.name}]" if self.name else f"[{self.kind}]"


class Native(NamedTuple):
    """Signed thinking, or the use of a tool that Anthropic ran. It goes back to Anthropic only."""

    block: dict[str, Any]

    @property
    def is_thought(self) -> bool:
        return self.block["type"] in _THOUGHTS


Part = str | Media | Native


def as_json(value: object) -> str:
    return values.dumps(value).decode()


def of_body(body: Body) -> list[Part]:
    """Without its calls and results."""
    content = body.get("content")
    blocks = content if isinstance(content, list) else [content]
    read = _of_answer if body.get("role") == "assistant" else _of_input
    found = [part for block in blocks for part in read(block)]
    found += [_media(item) for item in text.objects(body, "attachments")]
    return _sendable([*found, text.beside_content(body)])


def of_result(result: Any) -> list[Part]:
    """Content blocks, or else a tool's own JSON, which may well have a `type`."""
    blocks = result if isinstance(result, list) else [result]
    if result is None or isinstance(result, str) or any(map(_is_content, blocks)):
        return _sendable([part for block in blocks for part in _of_input(block)])
    return [as_json(result)]


def _sendable(found: list[Part]) -> list[Part]:
    said = (values.scrub(part) if isinstance(part, str) else part for part in found)
    return [part for part in said if not isinstance(part, str) or part.strip()]


def _kind(block: Any) -> str:
    return str(block.get("type", "")) if isinstance(block, dict) else ""


def _is_content(block: Any) -> bool:
    if _kind(block) in _MEDIA_BLOCKS:
        media = _media(block)
        return bool(
            isinstance(block.get("source"), dict)
            or (media.data and media.media_type)
            or any(key in block for key in ("image_url", "file_url", "file_id", *TYPE_KEYS))
        )
    return _kind(block) in text.TEXT_BLOCKS and isinstance(block.get("text"), str)


def _of_input(block: Any) -> list[Part]:
    kind = _kind(block)
    if kind == "tool_result" and not isinstance(block.get("tool_use_id"), str):
        return of_result(block.get("content"))
    if block is None or kind in ("tool_use", "tool_result", *text.REASONING_BLOCKS, *_THOUGHTS):
        return []
    if isinstance(block, str):
        return [block]
    if kind in _MEDIA_BLOCKS:
        source = block.get("source")
        if _kind(source) in ("text", "content"):  # a document that is text already
            return [_string(block, "title"), *of_result(source.get("data", source.get("content")))]
        return [_media(block)]
    if kind == "refusal":
        return [_string(block, "refusal")]
    is_text = isinstance(block, dict) and kind in (*text.TEXT_BLOCKS, "")
    return [block["text"] if is_text and isinstance(block.get("text"), str) else as_json(block)]


def _of_answer(block: Any) -> list[Part]:
    kind = _kind(block)
    if fields := _THOUGHTS.get(kind):
        is_signed = all(isinstance(block.get(key), str) for key in fields) and block[fields[-1]]
        return [Native({key: block[key] for key in ("type", *fields)})] if is_signed else []
    if kind == "server_tool_use" or (kind.endswith("_tool_result") and kind != "mcp_tool_result"):
        return [Native(_without_nulls(block))]
    is_said = not kind or kind in (*text.TEXT_BLOCKS, "refusal") or kind in _MEDIA_BLOCKS
    return _of_input(block) if is_said else []


def _without_nulls(value: Any) -> Any:
    """An SDK's objects have fields that its requests may leave out, but not give as null."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if not isinstance(value, dict):
        return value
    return {
        key: item if key == "input" else _without_nulls(item)
        for key, item in value.items()
        if item is not None
    }


def _string(fields: dict[str, Any], *keys: str) -> str:
    found = (fields.get(key) for key in keys)
    return next((values.scrub(item) for item in found if item and isinstance(item, str)), "")


def _media(block: dict[str, Any]) -> Media:
    holders = (block[key] for key in _HOLDERS if isinstance(block.get(key), dict))
    inner: dict[str, Any] = next(holders, {})
    fields = block | inner
    media_type, data = _string(fields, *TYPE_KEYS), _string(fields, *_DATA_KEYS)
    url = _string(fields, *_URL_KEYS) or data
    if inline := _DATA_URL.match(url):
        media_type, data = inline[1], url[inline.end() :]
    elif ":" in data[:16]:
        data = ""
    if _kind(block) == "input_audio":
        media_type = f"audio/{_string(fields, 'format')}"
    named = _string(block, "kind" if _kind(block) == "stored" else "type") or "image"
    is_image = media_type.startswith("image/") or "image" in named or "screenshot" in named
    file_id = _string(fields, "file_id")
    vendor: MessageShape = "anthropic" if _kind(inner) == "file" else "openai"
    return Media(
        "image" if is_image else named.removeprefix("input_"),
        media_type.replace("/jpg", "/jpeg"),
        "".join(data.split()),
        url if url.startswith(("http://", "https://")) else "",
        (vendor, file_id) if file_id else None,
        _string(fields, "filename", "name", "title"),
        _string(fields, "detail"),
    )
