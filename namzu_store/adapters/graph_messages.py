"""The readable copy of the messages in a LangGraph state."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from namzu_store import SessionWriter
from namzu_store.adapters.earlier import Said, mirror
from namzu_store.dialects import langchain, text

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


def _said(message: Any, paid: bool) -> Said:
    is_object = isinstance(message, BaseMessage)
    body = langchain.body_of(message) if is_object else langchain.body_of_shorthand(message)
    if not isinstance(message, AIMessage):
        return Said(body, text.is_prompt(body))
    usage = message.usage_metadata
    calls = [{} if paid else langchain.usage_of(usage)] if usage else []
    return Said(body, False, langchain.model_of(message), calls)


def add_new(
    session: SessionWriter, channels: Mapping[str, Any], before: Seen, *, paid: bool = False
) -> Seen:
    """Copy the messages that the checkpoint's parent did not have, and return all it has."""
    messages = _listed(channels)
    identities = _identities(messages)
    new = [m for m, identity in zip(messages, identities, strict=True) if identity not in before]
    mirror(session, [_said(message, paid) for message in new])
    return set(identities)
