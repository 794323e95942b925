"""How the entries and the record of a Pydantic AI conversation are saved. All of it is plain JSON.

A write saves its entries as `items`, a few to a state, so that reading the last ones takes no
more. Its last state has the `record`. The record's fields that can grow are saved `whole` only
now and then, and in between as what has `changed`.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, tee
from typing import NamedTuple

from namzu_store import DataEntry
from namzu_store.dialects import foreign, pydantic_messages
from namzu_store.dialects.pydantic_messages import Json

_ITEMS_PER_STATE = 32
_BYTES_PER_WRITE = 512  # of the growing fields, on average
_WAITING = "branch_deferred_tool_requests"
_GROWING = ("branches", _WAITING, "metadata")


class Stored(NamedTuple):
    """A record without its conversation's id, and the writes since it was last saved whole."""

    record: Json
    age: int


def items(saved: Iterable[DataEntry]) -> Iterator[Json]:
    """Every entry, newest first: an `id`, its `parent` and a `message`."""
    for state in saved:
        yield from reversed(state.value["items"])


def line(
    saved: Iterable[DataEntry], head: str | None, added: Sequence[Json] = ()
) -> Iterator[Json]:
    """An entry and those that it follows, newest first. Nothing, if it is not there."""
    for item in chain(reversed(added), items(saved)) if head else ():
        if item["id"] == head:
            yield item
            if (head := item["parent"]) is None:
                return


def latest(saved: Iterator[DataEntry]) -> Stored | None:
    newest = next((state for state in saved if "record" in state.value), None)
    if newest is None:
        return None
    record, changes = newest.value["record"], []
    rest: Iterator[DataEntry] = chain([newest], saved)
    if len(newest.value["items"]) < newest.value["count"]:  # a fork that ends inside the write
        rest, again = tee(rest)
        head = next((item["id"] for item in items(again)), None)
        record |= {"head_id": head, "usage": {}, "deferred_tool_requests": None}
    for state in rest:
        if "whole" in state.value:
            record |= state.value["whole"]
            break
        changes += [state.value["changed"]] if "changed" in state.value else []
    for changed in reversed(changes):
        _apply(record, changed)
    return Stored(record, len(changes))


def _apply(record: Json, changed: Json) -> None:
    for tip in changed.get("dropped", ()):
        record["branches"].remove(tip)
    record["branches"] += changed.get("branches", ())
    for tip, requests in changed.get("waiting", {}).items():
        record[_WAITING][tip] = requests
        if requests is None:
            del record[_WAITING][tip]
    record["metadata"] = changed.get("metadata", record["metadata"])


def _changes(old: Json, new: Json) -> Json:
    dropped, kept, tips = [], 0, new["branches"]
    for tip in old["branches"]:
        if tips[kept : kept + 1] == [tip]:
            kept += 1
        else:
            dropped.append(tip)
    before, now = old[_WAITING], new[_WAITING]
    waiting = {tip: now.get(tip) for tip in before | now if before.get(tip) != now.get(tip)}
    found = {"dropped": dropped, "branches": tips[kept:], "waiting": waiting}
    changed: Json = {name: value for name, value in found.items() if value}
    if foreign.likeness(old["metadata"]) != foreign.likeness(new["metadata"]):  # 1 == True
        changed["metadata"] = new["metadata"]
    return changed


def states(
    stored: Stored | None, record: Json, added: Sequence[Json], message_ids: Sequence[str | None]
) -> list[Json]:
    """What to save. `message_ids` has the first readable message of each entry."""
    parts = [slice(n, n + _ITEMS_PER_STATE) for n in range(0, len(added) or 1, _ITEMS_PER_STATE)]
    made: list[Json] = [{"items": added[part], "messages": message_ids[part]} for part in parts]
    growing = {name: record[name] for name in _GROWING}
    last = made[-1]
    last["record"] = {name: value for name, value in record.items() if name not in growing}
    last["count"] = len(last["items"])
    if stored and (stored.age + 1) * _BYTES_PER_WRITE < len(foreign.likeness(growing)):
        last["changed"] = _changes(stored.record, record)
    else:
        last["whole"] = growing
    return made


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def repeated(saved: Iterable[DataEntry], added: Sequence[Json]) -> set[str]:
    """The ids of those entries whose messages were saved before."""
    wanted: dict[str, list[str]] = {}
    for item in added:
        wanted.setdefault(pydantic_messages.identity(item["message"]), []).append(item["id"])
    times = [item["message"]["timestamp"] for item in added]
    since, found = min(map(moment, filter(None, times)), default=0), set[str]()
    for state in saved if wanted else ():
        record = state.value.get("record")
        if not wanted or (record and moment(record["updated_at"]) < since):  # none was made yet
            break
        for item in state.value["items"]:
            found.update(wanted.pop(pydantic_messages.identity(item["message"]), ()))
    return found
