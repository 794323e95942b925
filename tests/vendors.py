"""Checks messages against the vendors' own types for a request, and the rules of their APIs."""

import collections.abc
import json
import re
import types
import typing

import typing_extensions as te
from anthropic.types import MessageParam
from openai.types.chat import ChatCompletionMessageParam


def fits(value, kind):
    """Strictly: a field that the type lacks does not fit."""
    origin, inner = te.get_origin(kind), te.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, one) for one in inner)
    if origin is te.Literal or origin is typing.Literal:
        return value in inner
    if origin in (te.Required, te.NotRequired, te.Annotated):
        return fits(value, inner[0])
    if te.is_typeddict(kind):
        fields = te.get_type_hints(kind, include_extras=True)
        needed = {name for name, field in fields.items() if te.get_origin(field) is te.Required}
        return (
            isinstance(value, dict)
            and needed <= value.keys() <= fields.keys()
            and all(fits(item, fields[name]) for name, item in value.items())
        )
    if origin in (list, collections.abc.Iterable):
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    return isinstance(value, origin or kind)


def check_openai(messages):
    waiting, seen = [], set()
    for message in messages:
        assert fits(message, ChatCompletionMessageParam), message
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting
        assert message["content"] or message["tool_calls"]
        for call in message.get("tool_calls", ()):
            assert call["id"] not in seen
            assert 0 < len(call["id"]) <= 40
            assert re.fullmatch(r"[\w-]{1,64}", call[call["type"]]["name"], re.ASCII)
            assert (
                call["type"] == "custom" or type(json.loads(call["function"]["arguments"])) is dict
            )
            seen.add(call["id"])
            waiting.append(call["id"])
    assert not waiting


def check_anthropic(messages):
    waiting, seen = [], set()
    for number, message in enumerate(messages):
        assert fits(message, MessageParam), message
        assert message["role"] == ("user", "assistant")[number % 2]
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        assert "thinking" not in blocks[-1]["type"]
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert results == blocks[: len(results)]
        assert [block["tool_use_id"] for block in results] == waiting
        assert all(block["content"] for block in results if block.get("is_error"))
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for call_id in waiting:
            assert re.fullmatch(r"[\w-]+", call_id, re.ASCII)
            assert call_id not in seen
            seen.add(call_id)
    assert not waiting


def sendable(store, session_id, **how):
    """Both shapes, checked."""
    openai, anthropic = (
        store.messages(session_id, shape=s, **how) for s in ("openai", "anthropic")
    )
    check_openai(openai)
    check_anthropic(anthropic)
    json.dumps([openai, anthropic], ensure_ascii=False, allow_nan=False).encode()
    return openai, anthropic
