"""Where the messages of a step's sub-graphs go: to a session of their own, or to their parent's.

That is settled once the step ends, waits or fails. Until then the parent's checkpoint may not even
be stored, and nobody knows which messages the sub-graph will hand back.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from namzu_store.adapters import Change, Conversation, ReadableMessage, graph_messages, graph_status
from namzu_store.adapters.graph_log import Record
from namzu_store.adapters.graph_messages import Call, Messages

_MOST_GIVEN = 20


def note(
    under: str | None, given: list[str], made: list[str], replaced: dict[str, list[list[Call]]]
) -> Record:
    """The fields by which a sub-graph's checkpoint is settled.

    `under` is the root's checkpoint. `replaced` has an answer's calls before and after.
    """
    fields = {"given": given[-_MOST_GIVEN:], "made": made, "replaced": replaced}
    found = {name: value for name, value in fields.items() if value}
    return found | {"under": under} if found and under else {}


class Settled(NamedTuple):
    """`ahead` are for the root, though its state lacks them yet; `paid` count in a child.

    `calls` are the root's, and have no message any more.
    """

    ahead: list[ReadableMessage]
    paid: list[str]
    calls: list[Call]


def _numbered(namespace: str) -> tuple[str, int]:
    """A task's first sub-graph has the task's namespace, and later ones add `|1`, `|2` to it."""
    task, _, last = namespace.rpartition("|")
    return (task, int(last)) if task and last.isdecimal() else (namespace, 0)


def _above(namespace: str) -> str:
    return _numbered(namespace)[0].rpartition("|")[0]


def node_of(namespace: str) -> str:
    return _numbered(namespace)[0].rpartition("|")[2].partition(":")[0]


def _replacements(record: Record) -> dict[str, str]:
    """Each has a key of its own, by which it is paid once, and that of its answer."""
    return {f"{record['id']}/{key}": key for key in record.get("replaced", ())}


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
        self._owners: dict[str, str] = {}

    @property
    def is_unsettled(self) -> bool:
        keys = (key for r in self._below for key in (*r.get("made", ()), *_replacements(r)))
        return not self._done.issuperset(keys)

    def _keys(self, namespace: str, *fields: str) -> set[str]:
        found = (record for record in self._below if record["ns"] == namespace)
        return {key for record in found for field in fields for key in record.get(field, ())}

    def _owner(self, namespace: str, had: Collection[str], gets: Collection[str] | None) -> str:
        """The namespace itself if it has messages of its own, and else its parent's owner."""
        if not namespace or namespace in self._owners:
            return self._owners.get(namespace, "")
        shared, above = {*had, *(gets or ()), *self.ahead}, namespace
        while above := _above(above):
            shared |= self._keys(above, "given", "made")
        task, number = _numbered(namespace)
        before = f"{task}|{number - 1}" if number > 1 else task
        if self._owners.get(before, before) != before:  # it may go on from the one before it
            shared |= self._keys(before, "given", "made")
        given, made = self._keys(namespace, "given"), self._keys(namespace, "made")
        given |= {key for key in made if key in had}  # its input's checkpoint may not be stored
        is_handed_up = bool(given) if gets is None else made <= shared
        is_own = not (given <= shared and is_handed_up) or not made.isdisjoint(self.paid)
        self._owners[namespace] = namespace if is_own else self._owner(_above(namespace), had, gets)
        return self._owners[namespace]

    def _replaced(self, record: Record, had: Collection[str]) -> dict[str, list[Call]]:
        """The calls that no message will count: an answer counts as it is when it first shows."""
        found = {}
        for name, key in _replacements(record).items():
            old, new = record["replaced"][key]
            if name not in self._done:  # the root sees for itself what became of its own
                found[name] = [] if key in had else new if key in self._done else old
        return found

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
        calls: dict[str, dict[str, list[Call]]] = {}
        for record in self._below:
            owner, messages = owners[record["ns"]], known[record["ns"]]
            made, given = [key for key in record.get("made", ()) if key not in had], []
            if owner == record["ns"] and "given" in record:
                given = [key for key in record["given"] if key not in had]
                given = (
                    given or graph_messages.prompts(messages_at(record))[-1:]
                )  # of shared history
            if not messages.keys() >= {*given, *made}:  # it has dropped some since
                messages = messages_at(record) | messages
            new = {key: messages[key] for key in (*given, *made) if key in messages}
            if not owner:
                new = {key: message for key, message in new.items() if key not in seen}
            for one in graph_messages.added(new, inputs=given, paid=seen):
                parts.setdefault(owner, {}).setdefault(one.id, one)
            paid += [key for key in made if owner and key in new and key not in seen]
            seen.update(new.keys() & made)
            if replaced := self._replaced(record, had):
                calls.setdefault(owner, {}).update(replaced)
                parts.setdefault(owner, {})
                paid += replaced
        ahead = list(parts.pop("").values())

        def conversation(name: str) -> Conversation:
            above = self._owner(_above(name), had, gets)
            return child(name, conversation(above) if above in parts else None)

        for name in sorted(parts):
            writes = [r for r in self._records if r.get("ns") == name and "writes" in r]
            error = graph_status.error_of(writes[-1:], load) if gets is None else None
            show = partial(self._show, list(parts[name].values()), calls.get(name, {}), error)
            conversation(name).write(show)
        own = [call for some in calls.get("", {}).values() for call in some]
        return Settled(ahead if gets is None else [], paid, own)

    def _show(
        self,
        messages: list[ReadableMessage],
        calls: dict[str, list[Call]],
        error: BaseException | str | None,
        change: Change,
    ) -> None:
        """It may have been done before, in part or by a worker that then died."""
        shown = set()
        for entry in change.saved():
            if entry.value["under"] != self._id:
                break
            shown.update(entry.value["shown"])
        new = [message for message in messages if message.id not in shown]
        unpaid = [key for key in calls if key not in shown]
        if new or unpaid:
            change.add(new)
            for call in (call for key in unpaid for call in calls[key]):
                change.add_usage(**call)
            if error:
                change.fail(error)
            change.save({"under": self._id, "shown": [*(one.id for one in new), *unpaid]})
