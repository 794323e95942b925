"""What one of Gemini CLI's messages says, as events."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise

from namzu_store.dialects import foreign, google, times
from namzu_store.format import spend
from namzu_store.transfer.importers.events import Call, Message, TurnEnd
from namzu_store.transfer.importers.gemini import chats
from namzu_store.transfer.importers.gemini.chats import Line

_ADDED = re.compile(
    r"<(session_context|hook_context|state_snapshot)>|(System: )?Please continue\.\Z"
    r"|System: Potential loop detected|.{0,200}You have one final chance to complete the task"
    r"|Here is (the|a summary of changes in the) user's editor context"
    r"|I ran the following shell command:\n.*```\Z",
    re.S,
)
_STEERING = re.compile(r"User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>", re.S)


def is_from_model(message: Line) -> bool:
    """Answers that the program made up, or copied, name no model and cost nothing."""
    return chats.is_answer(message) and any(map(message.get, ("model", "tokens", "toolCalls")))


def is_summary(message: Line) -> bool:
    return not chats.is_answer(message) and "</state_snapshot>" in chats.words(message)


def start_of_copies(recent: list[Line], started_at: str) -> int:
    """Where the program may have begun to write its history again, or else the list's end."""
    for place, (message, following) in enumerate(pairwise([*recent, {}])):
        if times.when(message.get("timestamp"), started_at) < started_at:  # a fork's stay
            continue
        if chats.is_environment(message):
            if message.get("id") != chats.ENVIRONMENT_ID:
                return place
        elif is_summary(message) or (_is_said(message) and _is_copied_answer(following)):
            return place
    return len(recent)


def _is_said(message: Line) -> bool:
    return message.get("type") == "user" and all(
        not google.is_response(p) for p in chats.parts(message)
    )


def _is_copied_answer(message: Line) -> bool:
    """An answer from the model is first written as text."""
    is_listed = isinstance(message.get("content"), list)
    return chats.is_answer(message) and is_listed and not is_from_model(message)


def answer(key: str, at: str, message: Line) -> Message:
    """An answer is written first without its tool calls, and then again with them."""
    given = chats.parts(message)
    if not any(part.get("thought") for part in given):
        given[:0] = map(_thought, chats.objects(message.get("thoughts")))
    if not any("functionCall" in part for part in given):
        given += [{"functionCall": call} for call in chats.objects(message.get("toolCalls"))]
    calls = sum("functionCall" in part for part in given)
    model = foreign.name(message, "model")
    return Message(f"{key}:{calls}", at, google.answer(given), message_key=key, model=model)


def _thought(thought: Line) -> google.Part:
    subject, said = foreign.text(thought, "subject"), thought.get("description") or ""
    return {"text": f"**{subject}** {said}" if subject else str(said), "thought": True}


def call(key: str, at: str, message: Line) -> Call | None:
    tokens = message.get("tokens")
    given, tool, output, cached, thoughts = (
        foreign.count(tokens, name) for name in ("input", "tool", "output", "cached", "thoughts")
    )
    total = foreign.count(tokens, "total") or given + tool + output + thoughts
    spent = spend.of_call(**google.usage(given + tool, output, cached, thoughts, total)._asdict())
    return Call(key, at, foreign.name(message, "model"), spent) if spent.tokens else None


def responses(given: Iterable[google.Part]) -> dict[str, google.Part]:
    """By the ids of their calls."""
    found = filter(google.is_response, given)
    return {google.call_id(part["functionResponse"]): part for part in found}


def results(key: str, at: str, message: Line, sent: dict[str, google.Part]) -> Iterator[Message]:
    """An answer's calls hold their results. Newer files have them again, as they were `sent`."""
    for asked in chats.objects(message.get("toolCalls")):
        call_id, kept = google.call_id(asked), google.parts(asked.get("result"))
        part = sent.get(call_id) or responses(kept).get(call_id)
        failed = asked.get("status") in ("error", "cancelled")
        if part is None and (kept or failed):
            output = "".join(map(google.text, kept))
            part = {"functionResponse": asked | {"response": {"output": output}}}
        if part:
            yield result(key, times.when(asked.get("timestamp"), at), part, failed=failed)


def result(key: str, at: str, part: google.Part, *, failed: bool = False) -> Message:
    """A result can be written again in other words."""
    body = google.result(part, failed=failed)
    key = f"{key}/{body['toolCallId']}"
    version = zlib.crc32(foreign.likeness(body).encode())
    return Message(f"{key}:{version}", at, body, message_key=key)


def said(key: str, at: str, message: Line) -> Iterator[Message]:
    """A user's message but for its results: the prompt, and what the program added to it."""
    every = chats.parts(message)
    given = [part for part in every if not google.is_response(part)]
    typed, added = google.typed_and_added(given, _ADDED.match)
    steering = [found[1] for part in typed if (found := _STEERING.match(google.text(part)))]
    if typed and (shown := google.parts(steering or message.get("displayContent"))):
        typed, added = shown, [part for part in given if part not in shown]
    elif len(given) < len(every):  # such as an image that a tool read
        typed, added = [], given
    if typed:
        yield Message(key, at, google.user(typed), is_prompt=True)
    if added:
        yield Message(f"{key}/added", at, google.user(added), is_context=True)


def ending(at: str, notice: Line) -> TurnEnd | None:
    """Other errors, such as a mistyped command, say nothing of the turn."""
    words = chats.words(notice)
    if words.startswith(("Request cancelled", "User cancelled the request")):
        return TurnEnd("cancelled", at)
    return TurnEnd("error", at, words[:4000]) if words.startswith("[API Error") else None
