"""A session as OpenCode stores it, whether in its database or in files."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from namzu_store.dialects import foreign

Row = dict[str, Any]

LAST_MESSAGES = 3
"""How far from a session's end the answer in progress is looked for."""


class Entry(Struct):
    """A message and its parts."""

    id: str
    info: Row
    parts: list[Row]

    @property
    def created(self) -> float:
        return milliseconds(self.info, "created")

    def parts_of(self, kind: str) -> list[Row]:
        return [part for part in self.parts if part.get("type") == kind]


class Place(Struct, array_like=True):
    """A session's first `count` messages, which end with `id`, and the keys given for the rest."""

    count: int
    id: str
    later_keys: list[str] = []


class Session(Struct, kw_only=True):
    """`revert` says from which message, or part, on the user has undone the conversation."""

    id: str
    parent_id: str | None
    directory: str | None
    title: str
    release: str
    created: float
    revert: object
    entries: list[Entry] = []
    spawning_call: str | None = None
    forked_from: str | None = None

    def inherited(self) -> list[Entry]:
        """A fork does not name its original, but its copies keep their times."""
        is_copy = (0 < entry.created < self.created for entry in self.entries)
        own = next((n for n, copied in enumerate(is_copy) if not copied), len(self.entries))
        return self.entries[:own]


def inside(holder: object, *keys: str) -> Row:
    """The object at a path of keys; an empty one if there is anything else."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def as_time(given: object) -> float:
    """0 for what is no time."""
    is_number = isinstance(given, int | float) or (isinstance(given, str) and given.isdecimal())
    return float(str(given)) if is_number and not isinstance(given, bool) else 0


def milliseconds(holder: object, key: str) -> float:
    return as_time(inside(holder, "time").get(key))


def spawning_call(parts: Iterable[Row], child_id: str) -> str | None:
    """The id of the tool call, among a parent's parts, that started a child."""
    for part in parts:
        if foreign.text(part, "state", "metadata", "sessionId") == child_id:
            return foreign.name(part, "callID")
    return None
