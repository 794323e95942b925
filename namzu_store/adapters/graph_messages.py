"""The readable copy of the messages in a LangGraph state."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from namzu_store import Body, SessionWriter
from namzu_store.adapters.conversations import mirror
from namzu_store.dialects import foreign, langchain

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


def _body(message: Any) -> Body:
    if isinstance(message, BaseMessage):
        return langchain.body_of(message)
    return langchain.body_of_shorthand(message)


def add_new(
    session: SessionWriter, channels: Mapping[str, Any], before: Seen, *, paid: bool = False
) -> Seen:
    """Copy the messages that the checkpoint's parent did not have, and return all it has."""
    messages = _listed(channels)
    identities = _identities(messages)
    new = [m for m, identity in zip(messages, identities, strict=True) if identity not in before]
    answers = [message for message in new if isinstance(message, AIMessage)]
    models = (foreign.text(answer.response_metadata, "model_name") for answer in answers)
    mirror(session, map(_body, new), next(filter(None, models), None))
    for usage in filter(None, (answer.usage_metadata for answer in answers if not paid)):
        session.add_usage(**langchain.usage_of(usage))
    return set(identities)
