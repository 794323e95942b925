"""LangChain's messages as bodies. They are read by their fields, so LangChain is not imported."""

import json
from typing import Any

from namzu_store.dialects import foreign, text
from namzu_store.dialects.bodies import ROLES, tool_call
from namzu_store.model import Body

_ROLES = {
    "human": "user", "ai": "assistant", "tool": "tool", "function": "tool",
    "HumanMessageChunk": "user", "AIMessageChunk": "assistant", "ToolMessageChunk": "tool",
}  # fmt: skip
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str, skipkeys=True), parse_constant=str)


def body_of(message: Any) -> Body:
    """From a `BaseMessage`."""
    role = getattr(message, "role", None) if message.type == "chat" else _ROLES.get(message.type)
    body: Body = {"role": role if role in ROLES else "system", "content": _plain(message.content)}
    if role == "assistant" and getattr(message, "tool_calls", None):
        body["toolCalls"] = [
            tool_call(call["id"] or "", call["name"], _plain(call["args"]))
            for call in message.tool_calls
        ]
        if isinstance(
            body["content"], list
        ):  # which may have the calls too, as the vendor gave them
            body["content"] = [
                block
                for block in body["content"]
                if not (isinstance(block, dict) and block.get("type") in _CALL_BLOCKS)
            ]
    if message.type in ("tool", "ToolMessageChunk"):
        body |= {"toolCallId": message.tool_call_id, "isError": message.status == "error"}
    return body


def body_of_shorthand(message: Any) -> Body:
    """From what may stand for a message: a dict, a (role, content) pair, or a user's words."""
    if isinstance(message, dict) and message.get("role") in ROLES:
        return dict(_plain(message))
    if isinstance(message, tuple | list) and len(message) == 2:
        role = _ROLES.get(str(message[0]), message[0])
        return {"role": role if role in ROLES else "system", "content": _plain(message[1])}
    return {"role": "user", "content": text.words(_plain(message))}


def usage_of(usage_metadata: Any) -> dict[str, Any]:
    """As the arguments of `add_usage`."""
    read, made = (
        usage_metadata.get("input_token_details"),
        usage_metadata.get("output_token_details"),
    )
    for_an_hour = foreign.count(read, "ephemeral_1h_input_tokens")
    # Where Anthropic's writes are given by lifetime, their sum may be given as zero.
    by_lifetime = for_an_hour + foreign.count(read, "ephemeral_5m_input_tokens")
    return {
        "prompt_tokens": foreign.count(usage_metadata, "input_tokens"),
        "completion_tokens": foreign.count(usage_metadata, "output_tokens"),
        "cached_tokens": foreign.count(read, "cache_read"),
        "cache_write_tokens": foreign.count(read, "cache_creation") or by_lifetime,
        "cache_write_1h_tokens": for_an_hour,
        "reasoning_tokens": foreign.count(made, "reasoning"),
    }


def model_of(message: Any) -> str | None:
    metadata = getattr(message, "response_metadata", None)
    return foreign.name(metadata, "model_name") or foreign.name(metadata, "model")
