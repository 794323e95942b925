"""The messages in a LangGraph state, and what changed in them since the checkpoint before."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from namzu_store import Body
from namzu_store.adapters import Change, ReadableMessage
from namzu_store.dialects import langchain

Messages = dict[str, Any]
"""By their keys, in order."""
Call = dict[str, Any]
"""The arguments of `add_usage`."""

INPUT = "__start__"
SAVED = "__previous__"  # by an `@entrypoint`, for its next run
_AGAIN = "/again"


def _listed(name: str, value: Any) -> list[Any] | None:
    """A channel's messages, or None if it is not for messages."""
    if name == SAVED and isinstance(value, dict):
        return _listed(main := main_channel(value), value.get(main))
    if name == INPUT or not isinstance(value, list):
        return None
    some = value if name == SAVED else value[:1]  # no reducer has made objects of its input
    has_objects = any(isinstance(one, BaseMessage) for one in some)
    return value if name == "messages" or has_objects else None


def main_channel(channels: Mapping[str, Any]) -> str:
    """`messages`, or else the first that holds LangChain's messages."""
    names = ("messages", SAVED, *channels)
    return next((n for n in names if _listed(n, channels.get(n)) is not None), "messages")


def channels_of(channels: Mapping[str, Any]) -> list[str]:
    return [name for name, value in channels.items() if _listed(name, value) is not None]


def _id_of(message: Any) -> str | None:
    found = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
    return found if isinstance(found, str) else None


def _said(message: Any) -> str:
    return f"{zlib.crc32(ascii(body_of(message)).encode()):x}"


def _keyed(listed: list[Any]) -> Messages:
    """A message with no id is known by what it says. So is one whose id is taken."""
    found: Messages = {}
    times = Counter[str]()
    for message in listed:
        if (key := _id_of(message)) is None:
            times[said := _said(message)] += 1
            key = f"{said}/{times[said]}"
        elif key in found:
            first, key = found[key], f"{key}/{_said(message)}"
            if key in found or message == first:
                times[key] += 1
                key = f"{key}/{times[key]}{_AGAIN}"
        found[key] = message
    return found


def of_root(channels: Mapping[str, Any]) -> Messages:
    return _keyed(_listed(main := main_channel(channels), channels.get(main)) or [])


def of_subgraph(channels: Mapping[str, Any]) -> Messages:
    """It may keep its own beside those that it shares with its parent."""
    found: Messages = {}
    for name, value in channels.items():
        found |= _keyed(_listed(name, value) or [])
    return found


def within(value: Any) -> list[Any]:
    """What may be messages in a task's write or an entrypoint's input."""
    if isinstance(value, dict) and "role" not in value:
        return [one for inner in value.values() for one in within(inner)]
    return value if isinstance(value, list) else [value]


def identified(listed: Iterable[Any]) -> Messages:
    """Those whose key is sure before they are in the state."""
    objects = (m for m in listed if isinstance(m, BaseMessage) and not isinstance(m, RemoveMessage))
    return {message.id: message for message in objects if message.id}


def among(messages: Messages, listed: list[Any]) -> set[str]:
    """The keys of the listed messages, which may have had no ids yet."""
    ids = {_id_of(one) for one in listed}
    left = Counter(_said(one) for one in listed if _id_of(one) is None)
    found = {key for key, message in messages.items() if (_id_of(message) or key) in ids}
    for key, message in messages.items() if left else ():
        if key not in found and left[said := _said(message)]:
            left[said] -= 1
            found.add(key)
    return found


def echoed(now: Messages, had: int) -> set[str]:
    """A sub-graph hands back all that it was given, and a reducer may append that once more."""
    if not 0 < had <= len(now) - had:
        return set()
    keys, listed = list(now), list(now.values())
    old, start, found = listed[:had], had, set[str]()
    while start + had <= len(listed):
        is_echo = listed[start] == old[0] and listed[start : start + had] == old
        found.update(keys[start : start + had] if is_echo else ())
        start += had if is_echo else 1
    # Answers alone may be new ones that say the same.
    return found if prompts({key: now[key] for key in found}) else set()


def body_of(message: Any) -> Body:
    is_object = isinstance(message, BaseMessage)
    return langchain.body_of(message) if is_object else langchain.body_of_shorthand(message)


def prompts(messages: Messages) -> list[str]:
    return [key for key, message in messages.items() if body_of(message)["role"] == "user"]


def calls_of(message: Any) -> list[Call]:
    if not (isinstance(message, AIMessage) and message.usage_metadata):
        return []
    model = langchain.model_of(message) or "unknown"
    return [langchain.usage_of(message.usage_metadata) | {"model": model}]


def readable(key: str, message: Any, *, is_repeat: bool = False) -> ReadableMessage:
    is_repeat = is_repeat or (key.endswith(_AGAIN) and key != _id_of(message))
    model = langchain.model_of(message) if isinstance(message, AIMessage) else None
    return ReadableMessage(body_of(message), key, model, calls_of(message), is_repeat=is_repeat)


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


def added(
    messages: Messages, *, inputs: Collection[str], paid: Collection[str]
) -> list[ReadableMessage]:
    seeds = {one.id: one for one in given({k: m for k, m in messages.items() if k in inputs})}
    return [seeds.get(k) or readable(k, m, is_repeat=k in paid) for k, m in messages.items()]


def answered_again(before: Messages, now: Messages) -> list[str]:
    """Answers that another call's took the place of. An edited copy still tells of the old call."""

    def call(message: Any) -> tuple[list[Call], object]:
        return calls_of(message), getattr(message, "response_metadata", {}).get("id")

    answers = (key for key in now if key in before and calls_of(now[key]))
    return [key for key in answers if call(before[key]) != call(now[key])]


def edited(before: Messages, now: Messages) -> list[str]:
    """By their spelling, since Python takes 1 for True."""
    kept = (key for key in now if key in before)
    return [key for key in kept if ascii(body_of(before[key])) != ascii(body_of(now[key]))]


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
