"""The messages in a LangGraph state, and what changed in them since the checkpoint before."""

import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from namzu_store import Body
from namzu_store.adapters import Change, ReadableMessage
from namzu_store.dialects import langchain

Messages = dict[str, Any]
"""By their keys, in order."""


def _holds_messages(name: str, value: Any) -> bool:
    if not isinstance(value, list):
        return False
    return name == "messages" or (bool(value) and isinstance(value[0], BaseMessage))


def main_channel(channels: Mapping[str, Any]) -> str:
    """`messages`, or else the first that holds LangChain's messages."""
    names = (name for name in ("messages", *channels) if _holds_messages(name, channels.get(name)))
    return next(names, "messages")


def _keyed(listed: list[Any]) -> Messages:
    """A message with no id is known by what it says."""
    found, times = {}, Counter[int]()
    for message in listed:
        key = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
        if not isinstance(key, str) or key in found:
            times[said := zlib.crc32(ascii(body_of(message)).encode())] += 1
            key = f"{said:x}/{times[said]}"
        found[key] = message
    return found


def of_root(channels: Mapping[str, Any]) -> Messages:
    listed = channels.get(main_channel(channels))
    return _keyed(listed) if isinstance(listed, list) else {}


def of_subgraph(channels: Mapping[str, Any]) -> Messages:
    """It may keep its own beside those that it shares with its parent."""
    found: Messages = {}
    for name, value in channels.items():
        found |= _keyed(value) if _holds_messages(name, value) else {}
    return found


def body_of(message: Any) -> Body:
    is_object = isinstance(message, BaseMessage)
    return langchain.body_of(message) if is_object else langchain.body_of_shorthand(message)


def prompts(messages: Messages) -> list[str]:
    return [key for key, message in messages.items() if body_of(message)["role"] == "user"]


def readable(key: str, message: Any, *, is_repeat: bool = False) -> ReadableMessage:
    found = ReadableMessage(body_of(message), key, is_repeat=is_repeat)
    if not isinstance(message, AIMessage):
        return found
    model, usage = langchain.model_of(message), message.usage_metadata
    calls = [langchain.usage_of(usage) | {"model": model or "unknown"}] if usage else []
    return found._replace(model=model, usage=calls)


def inherited(messages: Messages) -> list[ReadableMessage]:
    return [readable(*pair)._replace(inherited=True) for pair in messages.items()]


def given(messages: Messages) -> list[ReadableMessage]:
    """The caller's input. The answers in it are history: the graph called no model for them."""
    listed = [readable(*pair) for pair in messages.items()]
    roles = [body_of(message)["role"] for message in messages.values()]
    if "assistant" not in roles or (len(listed) == 1 and not listed[0].usage):
        return listed
    end = max(n for n, role in enumerate(roles, 1) if role in ("assistant", "tool"))
    return [message._replace(inherited=n < end) for n, message in enumerate(listed)]


def added(messages: Messages, *, is_input: bool, paid: Collection[str]) -> list[ReadableMessage]:
    if is_input:
        return given(messages)
    return [readable(key, message, is_repeat=key in paid) for key, message in messages.items()]


def edited(before: Messages, now: Messages) -> list[str]:
    return [key for key in now if key in before and body_of(before[key]) != body_of(now[key])]


def follow(
    change: Change, shown: list[str], now: Messages, edits: list[str], new: list[ReadableMessage]
) -> None:
    """Move the context from the keys that it has to the messages that the state has now."""
    kept = [key for key in shown if key in now]
    if kept == list(now)[: len(kept)]:
        change.remove([key for key in shown if key not in now])
        change.add(new)
    else:  # as when a summary is put before the last few
        change.remove(None)
        fresh, last_kept = {message.id: message for message in new}, set(kept)
        for key, message in now.items():
            last_kept.discard(key)
            one = fresh[key] if key in fresh else readable(key, message, is_repeat=True)
            change.add([one._replace(is_prompt=False) if last_kept else one])
    for key in edits:
        change.replace(readable(key, now[key]))
