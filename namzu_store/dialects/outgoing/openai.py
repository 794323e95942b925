"""The `messages` of OpenAI's Chat Completions API."""

from typing import Any

from namzu_store.dialects.outgoing.conversation import Call, Step
from namzu_store.dialects.outgoing.parts import PDF, PICTURES, Media, Native, Part
from namzu_store.model import Body

_AUDIO = {"audio/wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}
_DETAILS = ("auto", "low", "high", "original")


def messages(steps: list[Step]) -> list[Body]:
    found: list[Body] = []
    for step in steps:
        content = _content(step.parts) if step.role == "user" else _text(step.parts)
        if not content and not step.calls:
            continue
        role = step.role if step.role in ("user", "assistant", "developer") else "system"
        message: Body = {"role": role, "content": content or None}
        if step.name:
            message["name"] = step.name
        if step.calls:
            message["tool_calls"] = list(map(_call, step.calls))
        found += [message, *_results(step.calls)]
    return found


def _call(call: Call) -> dict[str, Any]:
    if call.free_text is not None:
        custom = {"name": call.name, "input": call.free_text}
        return {"id": call.id, "type": "custom", "custom": custom}
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _results(calls: list[Call]) -> list[Body]:
    """A tool's message holds only text, so a user's message follows with the rest."""
    found: list[Body] = []
    shown: list[Part] = []
    for call in calls:
        found.append({"role": "tool", "tool_call_id": call.id, "content": _text(call.result)})
        if media := [part for part in call.result if isinstance(part, Media) and _media(part)]:
            shown += [f"[From the result of {call.id}]", *media]
    return [*found, {"role": "user", "content": _content(shown)}] if shown else found


def _text(parts: list[Part]) -> str:
    said = (part for part in parts if not isinstance(part, Native))
    return "\n".join(part if isinstance(part, str) else part.mark for part in said)


def _content(parts: list[Part]) -> str | list[dict[str, Any]]:
    blocks = [
        (isinstance(part, Media) and _media(part)) or {"type": "text", "text": _text([part])}
        for part in parts
    ]
    return _text(parts) if len(blocks) == 1 and blocks[0]["type"] == "text" else blocks


def _media(media: Media) -> dict[str, Any] | None:
    inline = media.data and f"data:{media.media_type};base64,{media.data}"
    if media.kind == "image":
        url = (media.media_type in PICTURES and inline) or media.url
        detail = {"detail": media.detail} if media.detail in _DETAILS else {}
        return {"type": "image_url", "image_url": {"url": url, **detail}} if url else None
    if inline and media.media_type in _AUDIO:
        audio = {"data": media.data, "format": _AUDIO[media.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    if inline and media.media_type == PDF:
        file = {"filename": media.name or "document.pdf", "file_data": inline}
        return {"type": "file", "file": file}
    if media.uploaded and media.uploaded[0] == "openai":
        return {"type": "file", "file": {"file_id": media.uploaded[1]}}
    return None
