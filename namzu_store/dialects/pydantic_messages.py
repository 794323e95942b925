"""Pydantic AI's messages as bodies. They are read as JSON, so Pydantic AI is not imported."""

from datetime import datetime
from typing import Any

from namzu_store import values
from namzu_store.dialects import foreign, text
from namzu_store.dialects.bodies import tool_call
from namzu_store.model import Body

Json = dict[str, Any]

_ERRORS = ("failed", "retried")  # the outcomes that reach the model as errors
_FILES = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
_FROM_URL_SAFE = str.maketrans("-_", "+/")


def _is_file(item: object) -> bool:
    if not isinstance(item, dict) or item.get("kind") not in _FILES:
        return False
    return any(isinstance(item.get(key), str) for key in ("data", "url", "file_id"))


def _block(item: Any) -> Json:
    if not _is_file(item):
        return {"type": "text", "text": item if isinstance(item, str) else _dumped(item)}
    kind, data = foreign.text(item, "media_type") or item["kind"], item.get("data")
    if kind.startswith("image/") and isinstance(data, str):
        source = {"type": "base64", "media_type": kind, "data": data.translate(_FROM_URL_SAFE)}
        return {"type": "image", "source": source}
    name = item.get("url") or item.get("file_id")
    return {"type": "text", "text": f"[{kind}: {name}]" if name else f"[{kind}]"}


def _dumped(value: object) -> str:
    return values.dumps(value).decode()


def _content(items: list[Any]) -> str | list[Json]:
    if all(isinstance(item, str) for item in items):
        return "\n\n".join(items)
    return [_block(item) for item in items]


def _result(part: Json) -> Body:
    given = part["content"]
    items = given if isinstance(given, list) and any(map(_is_file, given)) else [given]
    content = _content(
        [one if isinstance(one, str) or _is_file(one) else _dumped(one) for one in items]
    )
    body = {"role": "tool", "content": content, "toolCallId": part["tool_call_id"]}
    return body | {"isError": True} if part.get("outcome", "retried") in _ERRORS else body


def _prompt(part: Json) -> Body:
    given = part["content"]
    items = [
        item if isinstance(item, str) else item.get("content", item)
        for item in (given if isinstance(given, list) else [given])
        if isinstance(item, str) or item["kind"] != "cache-point"
    ]
    return {"role": "user", "content": _content(items)}


def _request_body(part: Json) -> Body | None:
    if part.get("tool_name") and part["part_kind"] in ("tool-return", "retry-prompt"):
        return _result(part)
    if part["part_kind"] == "user-prompt":
        return _prompt(part)
    if part["part_kind"] == "speech":
        return {"role": "user", "content": part.get("transcript") or "[audio]"}
    said = text.words(part.get("content"), keys=True)  # a system prompt, feedback, a summary
    return {"role": "system", "content": said} if said else None


def _call(part: Json) -> Json:
    given = part["args"] or {}
    call = tool_call(part["tool_call_id"], part["tool_name"], given)
    if isinstance(given, str):  # as the model wrote them, which may be no JSON
        call["function"] = {"name": part["tool_name"], "arguments": given}
    return call


def _answer(parts: list[Json]) -> Body:
    said, thoughts, calls = list[Any](), list[str](), []
    for part in parts:
        if part["part_kind"] in ("tool-call", "builtin-tool-call"):
            calls.append(_call(part))
        elif words := part.get("content") or part.get("transcript"):
            (thoughts if part["part_kind"] == "thinking" else said).append(words)
    body: Body = {"role": "assistant", "content": _content(said) or None}
    if thoughts:
        body["reasoning"] = [{"type": "thinking", "text": thought} for thought in thoughts]
    return body | {"toolCalls": calls} if calls else body


def bodies_of(message: Json) -> list[Body]:
    """A response is parted where it holds the result of a tool that the provider ran."""
    if message["kind"] == "request":
        return [body for body in map(_request_body, message["parts"]) if body]
    bodies, pending = [], list[Json]()
    for part in message["parts"]:
        if part["part_kind"] == "builtin-tool-return":
            bodies += [_answer(pending), _result(part)] if pending else [_result(part)]
            pending = []
        else:
            pending.append(part)
    return [*bodies, _answer(pending)] if pending or not bodies else bodies


def _spent(call: Json) -> Json:
    usage = call.get("usage")
    return {
        "prompt_tokens": foreign.count(usage, "input_tokens"),
        "completion_tokens": foreign.count(usage, "output_tokens"),
        "cached_tokens": foreign.count(usage, "cache_read_tokens"),
        "cache_write_tokens": foreign.count(usage, "cache_write_tokens"),
        "cache_write_1h_tokens": foreign.count(usage, "cache_write_1h_tokens"),
        "reasoning_tokens": foreign.count(usage, "output_reasoning_tokens"),
        # The usage's own `cost` is mostly from list prices, and must not pass for a recorded one.
        "cost": foreign.number((call.get("provider_details") or {}).get("cost")),
    }


def usage_of(message: Json) -> list[Json]:
    """The arguments of `add_usage` for each call: attempts that were given up, then its own."""
    return [
        spent | {"model": model_of(call), "at": datetime.fromisoformat(call["timestamp"])}
        for call in [*(message.get("failed_attempts") or ()), message]
        if any((spent := _spent(call)).values())
    ]


def model_of(message: Json) -> str | None:
    return foreign.name(message, "model_name")


def identity(message: Json) -> str:
    """The same for a message that is stored again, and for a model's answer after an edit."""
    call = [message.get(key) for key in ("timestamp", "run_id", "provider_response_id")]
    is_known_call = message["kind"] == "response" and any(call[1:])
    tokens = foreign.count(message.get("usage"), "input_tokens")
    return foreign.likeness([call, tokens, None if is_known_call else message["parts"]])


def was_stopped(last: Json) -> bool:
    """Whether the run that ends with this message was told to stop, by a user or a limit."""
    return bool(last["kind"] == "response" and last["state"] == "interrupted")


def failure_of(last: Json) -> str | None:
    """Why the run that ends with this message failed. Messages do not hold the error itself."""
    if last["kind"] == "response":
        reason = last["finish_reason"]
        is_bad = reason in ("error", "content_filter")
        return f"The model's answer ended with: {reason}" if is_bad else None
    if last["state"] == "interrupted":
        return "The run ended while its tools were running"
    has_output = any(
        part.get("tool_kind") == "output" and part.get("outcome") == "success"
        for part in last["parts"]
    )
    return "The run ended without the model's answer" if last["run_id"] and not has_output else None
