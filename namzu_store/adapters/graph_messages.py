"""The readable copy of the messages in a LangGraph state."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from namzu_store.adapters.conversations import mirror
from namzu_store.api.writer import SessionWriter
from namzu_store.dialects import text
from namzu_store.format import drafts
from namzu_store.model import Body
from namzu_store.transfer import lines

_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "AIMessageChunk": "assistant"}

Seen = set[object]


def _listed(channels: Mapping[str, Any]) -> list[Any]:
    """Those of the channel `messages`, or else of any other that holds LangChain's messages."""
    for name in ("messages", *channels):
        value = channels.get(name)
        if (
            isinstance(value, list)
            and value
            and (name == "messages" or isinstance(value[0], BaseMessage))
        ):
            return value
    return []


def _identities(messages: list[Any]) -> list[object]:
    return [getattr(message, "id", None) or place for place, message in enumerate(messages)]


def seen_in(channels: Mapping[str, Any]) -> Seen:
    return set(_identities(_listed(channels)))


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str, skipkeys=True), parse_constant=str)


def _body(message: Any) -> Body:
    if isinstance(message, dict) and message.get("role") in drafts.ROLES:
        return dict(_plain(message))
    if isinstance(message, tuple | list) and len(message) == 2:
        role = _ROLES.get(str(message[0]), message[0])
        return {"role": role if role in drafts.ROLES else "system", "content": _plain(message[1])}
    if not isinstance(message, BaseMessage):
        return {"role": "user", "content": text.words(_plain(message))}
    body = {"role": _ROLES.get(message.type, "system"), "content": _plain(message.content)}
    if isinstance(message, AIMessage) and message.tool_calls:
        body["toolCalls"] = [
            drafts.tool_call(call["id"] or "", call["name"], _plain(call["args"]))
            for call in message.tool_calls
        ]
    if isinstance(message, ToolMessage):
        body |= {"toolCallId": message.tool_call_id, "isError": message.status == "error"}
    return body


def add_new(
    session: SessionWriter, channels: Mapping[str, Any], before: Seen, *, paid: bool = False
) -> Seen:
    """Copy the messages that the checkpoint's parent did not have, and return all it has."""
    messages = _listed(channels)
    identities = _identities(messages)
    new = [m for m, identity in zip(messages, identities, strict=True) if identity not in before]
    answers = [message for message in new if isinstance(message, AIMessage)]
    models = (lines.text(answer.response_metadata, "model_name") for answer in answers)
    mirror(session, map(_body, new), next(filter(None, models), None))
    for usage in filter(None, (answer.usage_metadata for answer in answers if not paid)):
        details = usage.get("input_token_details")
        session.add_usage(
            prompt_tokens=lines.count(usage, "input_tokens"),
            completion_tokens=lines.count(usage, "output_tokens"),
            cached_tokens=lines.count(details, "cache_read"),
            cache_write_tokens=lines.count(details, "cache_creation"),
        )
    return set(identities)
