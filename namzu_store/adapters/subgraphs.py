"""Where the messages of a step's sub-graphs go: to a session of their own, or to their parent's.

That is settled once the step ends, waits or fails. Until then the parent's checkpoint may not even
be stored, and nobody knows which messages the sub-graph will hand back.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from namzu_store.adapters import Change, Conversation, ReadableMessage, graph_messages, graph_status
from namzu_store.adapters.graph_log import Record
from namzu_store.adapters.graph_messages import Messages

_MOST_GIVEN = 20


def note(new: list[str], under: str | None, *, is_input: bool) -> Record:
    """The fields by which a sub-graph's checkpoint is settled. `under` is the root's checkpoint."""
    if not (new and under):
        return {}
    return {"under": under} | ({"given": new[-_MOST_GIVEN:]} if is_input else {"made": new})


class Settled(NamedTuple):
    """`ahead` are for the root, though its state lacks them yet; `paid` count in a child."""

    ahead: list[ReadableMessage]
    paid: list[str]


def _above(namespace: str) -> str:
    return namespace.rpartition("|")[0]


class Step:
    """What sub-graphs did after one checkpoint of the root. `records` are newest first."""

    def __init__(self, checkpoint_id: str | None, records: list[Record]) -> None:
        self._id, self._records = checkpoint_id, records[::-1]
        notes = [r for r in self._records if r.get("id") == checkpoint_id and not r["ns"]]
        self.ahead: list[str] = [key for record in notes for key in record.get("ahead", ())]
        self.paid: list[str] = [key for record in notes for key in record.get("paid", ())]
        below = (r for r in records if checkpoint_id and r.get("under") == checkpoint_id)
        self._below = sorted(below, key=lambda record: record["id"])
        self._done = {*self.ahead, *self.paid}

    @property
    def is_unsettled(self) -> bool:
        return any(key not in self._done for r in self._below for key in r.get("made", ()))

    def _keys(self, namespace: str, *fields: str) -> set[str]:
        found = (record for record in self._below if record["ns"] == namespace)
        return {key for record in found for field in fields for key in record.get(field, ())}

    def _owner(self, namespace: str, had: Collection[str], gets: Collection[str] | None) -> str:
        """The namespace itself if it has messages of its own, and else its parent's owner."""
        if not namespace:
            return ""
        shared, above = {*had, *(gets or ()), *self.ahead}, namespace
        while above := _above(above):
            shared |= self._keys(above, "given", "made")
        given, made = self._keys(namespace, "given"), self._keys(namespace, "made")
        given |= {key for key in made if key in had}  # its input's checkpoint may not be stored
        is_handed_up = bool(given) if gets is None else made <= shared
        is_own = not (given <= shared and is_handed_up) or not made.isdisjoint(self.paid)
        return namespace if is_own else self._owner(_above(namespace), had, gets)

    def settle(
        self,
        child: Callable[[str, Conversation | None], Conversation],
        messages_at: Callable[[Record], Messages],
        load: graph_status.Load,
        had: Collection[str],
        gets: Collection[str] | None,
    ) -> Settled:
        """Write the children. The root `had` some keys, and `gets` others if the step has ended."""
        namespaces = {record["ns"]: record for record in self._below}
        owners = {name: self._owner(name, had, gets) for name in namespaces}
        known = {name: messages_at(last) for name, last in namespaces.items()}
        parts: dict[str, dict[str | None, ReadableMessage]] = {"": {}}
        paid, seen = list[str](), set(self._done)
        for record in self._below:
            owner, messages = owners[record["ns"]], known[record["ns"]]
            keys = [key for key in record.get("made", ()) if key not in had]
            if owner == record["ns"] and "given" in record:
                keys = [key for key in record["given"] if key not in had]
                keys = keys or graph_messages.prompts(messages_at(record))[-1:]  # of shared history
            if not messages.keys() >= set(keys):  # it has dropped some since
                messages = messages_at(record) | messages
            new = {key: messages[key] for key in keys if key in messages}
            if not owner:
                new = {key: message for key, message in new.items() if key not in seen}
            for one in graph_messages.added(new, is_input="given" in record, paid=seen):
                parts.setdefault(owner, {}).setdefault(one.id, one)
            if "made" in record:
                paid += [key for key in new if owner and key not in seen]
                seen.update(new)
        ahead = list(parts.pop("").values())

        def conversation(name: str) -> Conversation:
            above = self._owner(_above(name), had, gets)
            return child(name, conversation(above) if above in parts else None)

        for name in sorted(parts):
            writes = [r for r in self._records if r.get("ns") == name and "writes" in r]
            error = graph_status.error_of(writes[-1:], load) if gets is None else None
            conversation(name).write(partial(self._show, list(parts[name].values()), error))
        return Settled(ahead if gets is None else [], paid)

    def _show(
        self, messages: list[ReadableMessage], error: BaseException | str | None, change: Change
    ) -> None:
        """It may have been done before, in part or by a worker that then died."""
        shown = set()
        for entry in change.saved():
            if entry.value["under"] != self._id:
                break
            shown.update(entry.value["shown"])
        if new := [message for message in messages if message.id not in shown]:
            change.add(new)
            if error:
                change.fail(error)
            change.save({"under": self._id, "shown": [message.id for message in new]})
