"""Keeps an ADK session's readable copy: its messages, what it waits for, and its context."""

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from google.adk.events import Event
from google.adk.events.event_actions import EventCompaction
from google.genai import types

from namzu_store.adapters import Change, ReadableMessage, adk_messages
from namzu_store.adapters.adk_state import Json
from namzu_store.dialects import google

_ABORTED = "INVOCATION_ABORTED"


class Shown(NamedTuple):
    """An event, with what it adds to the readable copy."""

    event: Event
    messages: list[ReadableMessage]
    usage: dict[str, Any] | None
    asks: list[Json]


def shown(event: Event, before: Iterable[Event]) -> Shown:
    """`before` is the session's events, newest first."""
    calls = [c for c in event.get_function_calls() if c.id in (event.long_running_tool_ids or ())]
    parts = adk_messages.parts_of(types.Content(parts=[types.Part(function_call=c) for c in calls]))
    asks = [_ask(part["functionCall"]) for part in parts]
    return Shown(event, adk_messages.messages(event), adk_messages.usage(event, before), asks)


def _ask(call: Json) -> Json:
    """A long-running call, by its `id`, as the arguments of `Change.wait`."""
    name, given = call.get("name", "a tool"), call.get("args", {})
    if name == adk_messages.CONFIRMATION:
        held = given.get("originalFunctionCall", {})
        why = f"{held.get('name', 'a tool')} needs confirmation"
        tool = {"id": held.get("id"), "name": held.get("name"), "input": held.get("args", {})}
        request = {"type": "tool_review", "toolCalls": [tool]}
    else:
        why = "a tool needs a sign-in" if name == adk_messages.CREDENTIAL else f"{name} is pending"
        request = {"type": "user_question", "question": given.get("message") or why}
    return {"id": call["id"], "why": why, "ask": request | {"callId": call["id"]}}


def _rewound(events: list[Event]) -> list[Event]:
    """Those that ADK still builds a model's request from."""
    starts: dict[str, int] = {}
    for place, event in enumerate(events):
        starts.setdefault(event.invocation_id, place)
    kept, place = [], len(events) - 1
    while place >= 0:
        if target := events[place].actions.rewind_before_invocation_id:
            place = min(place, starts.get(target, place))
        else:
            kept.append(events[place])
        place -= 1
    return kept[::-1]


def _context(events: list[Event]) -> tuple[list[Json], list[ReadableMessage]]:
    """The summaries that no other one covers, and the messages that none does."""
    live = _rewound(events)
    made = [event.actions.compaction for event in reversed(live) if event.actions.compaction]
    spans: list[EventCompaction] = []
    for span in sorted(made, key=lambda span: (span.start_timestamp, -span.end_timestamp)):
        if not spans or span.end_timestamp > spans[-1].end_timestamp:
            spans.append(span)
    starts = [span.start_timestamp for span in spans]

    def is_covered(event: Event) -> bool:
        begun = bisect_right(starts, event.timestamp)
        return begun > 0 and event.timestamp <= spans[begun - 1].end_timestamp

    summaries = [google.answer(adk_messages.parts_of(span.compacted_content)) for span in spans]
    return summaries, [m for e in live if not is_covered(e) for m in adk_messages.messages(e)]


def _ids(messages: list[ReadableMessage]) -> list[str]:
    return [message.id for message in messages if message.id]


def _change_context(change: Change, events: list[Event], is_first: bool) -> None:
    """For the last of the events, which is a rewind or a compaction.

    Messages are taken out before a write's other steps, so that is only for its first event.
    """
    summaries, messages = _context(events)
    if is_first and not events[-1].actions.compaction:
        old_summaries, old = _context(events[:-1])
        if summaries == old_summaries and set(_ids(messages)) <= set(_ids(old)):
            change.remove(set(_ids(old)) - set(_ids(messages)))
            return
        change.reset(messages)
        if not summaries:
            return
    change.compact(summaries, _ids(messages))


def _still_asked(asks: list[Json], step: Shown) -> list[Json]:
    event = step.event
    is_new_turn = any(message.is_prompt for message in step.messages)
    if is_new_turn or _error(event) or event.actions.rewind_before_invocation_id:
        return []
    answers = event.get_function_responses() if event.author == "user" else []
    answered = {answer.id for answer in answers}
    return [ask for ask in asks if ask["id"] not in answered] + step.asks


def _error(event: Event) -> str:
    return ": ".join(filter(None, (event.error_code, event.error_message)))


def write(
    change: Change, steps: list[Shown], asks: list[Json], history: Callable[[], list[Event]]
) -> list[tuple[str | None, list[Json]]]:
    """For each event, the id of its first message and the calls that wait after it.

    `asks` are those that waited before. `history` gives the events that are stored.
    """
    written: list[tuple[str | None, list[Json]]] = []
    for number, step in enumerate(steps):
        event, messages = step.event, step.messages
        before, asks = asks, _still_asked(asks, step)
        if event.actions.rewind_before_invocation_id or event.actions.compaction:
            events = [*history(), *(one.event for one in steps[: number + 1])]
            _change_context(change, events, is_first=not number)
        if step.usage and messages:
            messages = [*messages[:-1], messages[-1]._replace(usage=[step.usage])]
        elif step.usage:
            change.add_usage(**step.usage)
        ids = change.add(messages)
        goes_on = bool(messages or event.actions.compaction) or asks[: len(before)] != before
        if error := _error(event):
            change.fail(asyncio.CancelledError() if event.error_code == _ABORTED else error)
        elif goes_on and before:
            change.resume()
        for ask in asks if goes_on else step.asks:
            change.wait(ask["why"], ask["ask"])
        written.append((ids[0] if ids else None, asks))
    return written
