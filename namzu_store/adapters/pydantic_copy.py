"""The readable copy of a Pydantic AI conversation: its messages, and what its last turn shows."""

from asyncio import CancelledError
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from namzu_store.adapters import Change, ReadableMessage
from namzu_store.dialects import pydantic_messages, text
from namzu_store.dialects.pydantic_messages import Json

_WAITS = (
    ("approvals", "tool_review", "waiting for approval of"),
    ("calls", "user_question", "waiting for the result of"),
)


class Counted(NamedTuple):
    """The entries whose messages are in the totals already, of another conversation or of this."""

    elsewhere: set[str]
    here: set[str]


def _instructions(messages: Iterable[Json]) -> str | None:
    return next(filter(None, (message.get("instructions") for message in messages)), None)


def _bodies(message: Json, instructions: str | None) -> list[Json]:
    """Every request repeats its instructions, so they are shown only where they change."""
    bodies = pydantic_messages.bodies_of(message)
    if message.get("instructions") not in (None, "", instructions):
        after_results = sum(body["role"] == "tool" for body in bodies)
        bodies.insert(after_results, {"role": "system", "content": message["instructions"]})
    return bodies


def _prompts(bodies: list[Json], message: Json, previous: Json | None) -> tuple[int, ...]:
    """The places of a request's prompt, and of the first system message that leads up to it."""
    roles = [body["role"] for body in bodies]
    is_same_run = previous is not None and previous["run_id"] == message["run_id"]
    if "user" not in roles or (is_same_run and "tool" in roles):  # more of a tool's result
        return ()
    start = prompt = roles.index("user")
    while start and roles[start - 1] == "system":
        start -= 1
    return start, prompt


def _models(messages: Sequence[Json]) -> list[str | None]:
    """Of each response, and for a request of the response that follows it."""
    models, model = [], None
    for message in reversed(messages):
        model = pydantic_messages.model_of(message) if message["kind"] == "response" else model
        models.append(model)
    return models[::-1]


def _readable(
    items: Sequence[Json], before: Iterator[Json], counted: Counted
) -> dict[str, list[ReadableMessage]]:
    """The messages of each entry, by its id. `before` is what they follow, newest first."""
    messages = [item["message"] for item in items]
    earlier = (item["message"] for item in before)
    previous, instructions = next(earlier, None), None
    if previous and _instructions(messages):
        instructions = _instructions(chain([previous], earlier))
    copies = {}
    for item, message, model in zip(items, messages, _models(messages), strict=True):
        bodies, usage = _bodies(message, instructions), pydantic_messages.usage_of(message)
        prompts = _prompts(bodies, message, previous)
        copies[item["id"]] = [
            ReadableMessage(
                body,
                f"{item['id']}/{number}",
                model,
                usage=() if number else usage,
                is_prompt=number in prompts,
                inherited=item["id"] in counted.elsewhere,
                is_repeat=item["id"] in counted.here,
            )
            for number, body in enumerate(bodies)
        ]
        previous, instructions = message, message.get("instructions") or instructions
    return copies


def _first_ids(
    copies: dict[str, list[ReadableMessage]],
    write: Callable[[Iterable[ReadableMessage]], list[str]],
) -> dict[str, str]:
    owners = [entry_id for entry_id, messages in copies.items() for _ in messages]
    message_ids = write(chain.from_iterable(copies.values()))
    return dict(zip(reversed(owners), reversed(message_ids), strict=True))


def extend(
    change: Change, added: Sequence[Json], before: Iterator[Json], counted: Counted
) -> dict[str, str]:
    """Returns the id of each entry's first message, where it has one."""
    return _first_ids(_readable(added, before, counted), change.add)


def reset(change: Change, history: Sequence[Json], counted: Counted) -> dict[str, str]:
    """As `extend`, for a history that has left the one before it."""
    return _first_ids(_readable(history, iter(()), counted), change.reset)


def first_prompt(items: Sequence[Json]) -> str | None:
    """As a title, which the store takes from no inherited prompt by itself."""
    bodies = (body for item in items for body in pydantic_messages.bodies_of(item["message"]))
    return next(map(text.title_of, filter(text.is_prompt, bodies)), None)


def show_status(change: Change, old: Json, record: Json, last: Json | None) -> None:
    """From the record before and after a write, and its last message if that is a new one."""
    requests, earlier = record["deferred_tool_requests"], old.get("deferred_tool_requests")
    if (record["head_id"], requests) == (old.get("head_id"), earlier):
        return
    if earlier:
        change.resume()
    if requests:
        for field, kind, reason in _WAITS:
            for call in requests[field]:
                name = call["tool_name"]
                asked = {"tool": name, "toolCallId": call["tool_call_id"], "input": call["args"]}
                change.wait(f"{reason} {name}", {"type": kind, **asked})
    elif last and pydantic_messages.was_stopped(last):
        change.fail(CancelledError())
    elif last and (failure := pydantic_messages.failure_of(last)):
        change.fail(failure)
