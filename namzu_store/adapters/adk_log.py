"""What an ADK session saves: an entry for each write, with an item for each event.

All else in an entry tells of the time before its items, so a fork can end at any of them:
`updated` is when the session was last updated, and `latest` the greatest time of any event.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from google.adk.events import Event
from google.adk.sessions.base_session_service import GetSessionConfig
from pydantic import TypeAdapter

from namzu_store import DataEntry
from namzu_store.adapters import adk_state
from namzu_store.adapters.adk_state import Json

_EVENTS = TypeAdapter(list[Event])
_event_of = TypeAdapter(Event).validate_python


class Loaded(NamedTuple):
    state: Json
    events: list[Event]
    updated: float


def values_of(saved: Iterator[DataEntry]) -> Iterator[Json]:
    return (entry.value for entry in saved)


def _events_in(entry: Json) -> list[Json]:
    return [item["event"] for item in entry["items"] if "event" in item]


def updated(entry: Json) -> float:
    events = _events_in(entry)
    return float(events[-1]["timestamp"] if events else entry["updated"])


def first(state: Json, now: float) -> Json:
    entry = {"items": [{"delta": state}], "updated": now, "latest": None}
    return adk_state.following(None, iter(()), entry)


def following(last: Json, earlier: Iterator[Json], entry: Json) -> Json:
    times = [event["timestamp"] for event in _events_in(last)]
    times += [] if last["latest"] is None else [last["latest"]]
    before = {"updated": updated(last), "latest": max(times, default=None)}
    return adk_state.following(last, earlier, entry | before)


def history(entries: Iterator[Json]) -> list[Event]:
    """All events, in the order in which they were appended."""
    return _EVENTS.validate_python(
        [event for entry in reversed(list(entries)) for event in _events_in(entry)]
    )


def load(entries: Iterator[Json], wanted: GetSessionConfig) -> Loaded | None:
    """Events are in the order of their times, which need not be that of the log."""
    most, since = wanted.num_recent_events, wanted.after_timestamp
    taken: list[Json] = []
    chosen: list[tuple[float, int, Json | Event]] = []  # a heap, with the oldest on top
    place, has_state = 0, False
    for entry in entries:
        if not has_state:
            taken.append(entry)
        for event in reversed(_events_in(entry)):
            place -= 1
            if since is None or event["timestamp"] >= since:
                push = heapq.heappushpop if len(chosen) == most else heapq.heappush
                # One that is sure to stay is made at once, or the collector would walk both forms.
                kept = _event_of(event) if most is None else event
                push(chosen, (event["timestamp"], place, kept))
        has_state |= adk_state.is_whole(entry)
        latest = entry["latest"]
        if has_state and (
            latest is None
            or (since is not None and latest < since)
            or (len(chosen) == most and (not chosen or latest <= chosen[0][0]))
        ):
            break
    if not taken:
        return None
    events = [one if isinstance(one, Event) else _event_of(one) for _, _, one in sorted(chosen)]
    return Loaded(adk_state.read(taken), events, updated(taken[0]))
