"""ADK's state as a log of changes, with a whole copy now and then so that reads stay short.

A saved entry has `items`, each with a `delta` if it changes the state. Some entries also have
`state`, which is the state before their items.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

Json = dict[str, Any]

_LINE = 500  # what reading a line costs besides its value, in bytes


def is_whole(entry: Json) -> bool:
    return "state" in entry


def read(entries: Iterable[Json]) -> Json:
    """The state after these entries, which come newest first. It takes only those that it needs."""
    needed = []
    for entry in entries:
        needed.append(entry)
        if is_whole(entry):
            break
    state = dict(needed[-1].get("state", {})) if needed else {}
    for entry in reversed(needed):
        for item in entry["items"]:
            state.update(item.get("delta", {}))
    return state


def following(last: Json | None, earlier: Iterator[Json], entry: Json) -> Json:
    """The entry to save after `last`.

    A copy is due once twice its size has been saved since the one before. So copies take at most
    a third of the log, and reading the state costs about three times its size.
    """
    if last and last["due"] > 0:
        due, copy = last["due"], {}
    else:
        copy = {"state": read(chain([last], earlier)) if last else {}}
        due = 2 * len(msgspec.json.encode(copy))
    return entry | copy | {"due": due - _LINE - len(msgspec.json.encode(entry))}
