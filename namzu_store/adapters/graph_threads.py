"""Reads and writes one LangGraph thread, and keeps its readable copy in step."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import dropwhile, takewhile, tee
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from namzu_store import View
from namzu_store.adapters import (
    Change,
    Conversation,
    graph_log,
    graph_messages,
    graph_status,
    subgraphs,
)
from namzu_store.adapters.graph_log import Found, Key, Record, Typed, Values
from namzu_store.adapters.graph_messages import Messages
from namzu_store.adapters.recent import Recent
from namzu_store.adapters.subgraphs import Settled, Step

PROTOCOL = "langgraph"
_CACHED_THREADS = 256
_INPUT = "__start__"
_LONGEST_HEADER = 5  # of a list, in MessagePack

Records = Callable[[], Iterator[Record]]
"""Gives a thread's records, newest first, as often as it is called."""


class _Last(NamedTuple):
    """The checkpoint that this process last saw of a namespace, and its messages' keys."""

    values: Values
    keys: list[str] | None = None


class Memory:
    """What a saver knows from earlier calls. It is only ever a shortcut."""

    def __init__(self) -> None:
        self.last = Recent[tuple[str, str], _Last](_CACHED_THREADS)
        self.namespaces = Recent[str, tuple[object, set[str]]](_CACHED_THREADS)


class _Unsettled(Exception):
    """Sub-graphs' sessions must be written first, which cannot be done under the thread's lock."""

    def __init__(self, step: Step, had: list[str]) -> None:
        self.step, self.had = step, had


def _read_once(records: Iterator[Record]) -> Records:
    (shared,) = tee(records, 1)
    return lambda: copy(shared)


def _is_root_checkpoint(record: Record) -> bool:
    return "token" in record and not record["ns"]


def _since(records: Records, checkpoint_id: str | None) -> list[Record]:
    """All that can be about a checkpoint, or come after it."""
    if not checkpoint_id:
        return []
    return list(takewhile(lambda record: record["high"] >= checkpoint_id, records()))


def _writes_after(records: list[Record], checkpoint_id: str | None) -> list[Record]:
    """The root's, oldest first."""
    return [r for r in records[::-1] if "writes" in r and (r["ns"], r["id"]) == ("", checkpoint_id)]


def _only_grew(old: Typed | None, new: Typed | None) -> bool:
    """Whether a list has its old items, by its bytes. False only means that it may not."""
    if old is None or new is None or old == new:
        return old is None or old == new
    items, end = old[1][_LONGEST_HEADER:], len(old[1]) + _LONGEST_HEADER
    starts = range(_LONGEST_HEADER, 2 * _LONGEST_HEADER)
    return old[0] == "msgpack" and any(new[1].startswith(items, start, end) for start in starts)


class Thread:
    def __init__(
        self,
        store: View,
        thread_id: str,
        cwd: str | os.PathLike[str],
        serde: SerializerProtocol,
        memory: Memory,
    ) -> None:
        self._store, self._id, self._cwd = store, thread_id, cwd
        self._serde, self._memory = serde, memory
        self._conversation = Conversation(store, PROTOCOL, thread_id, cwd=cwd)
        self._load = None if isinstance(serde, EncryptedSerializer) else serde.loads_typed

    def records(self, *, restore: bool = True) -> Iterator[Record]:
        """Newest first."""
        return (entry.value for entry in self._conversation.saved(restore=restore))

    def delete(self) -> None:
        self._conversation.delete()

    def _has_namespace(self, namespace: str) -> bool:
        """Each run of a subgraph asks for a new one, and must not cost a read of the thread."""
        seen_up_to, known = self._memory.namespaces.get(self._id) or (None, set())
        newest = None
        for entry in self._conversation.saved():
            newest = newest or (entry.seq, entry.ts)
            if (entry.seq, entry.ts) == seen_up_to:
                break
            known.add(entry.value.get("ns"))
        self._memory.namespaces.put(self._id, (newest, known))
        return namespace in known

    def find(self, namespace: str, checkpoint_id: str | None) -> tuple[Found, Values] | None:
        if namespace and not checkpoint_id and not self._has_namespace(namespace):
            return None
        records = _read_once(self.records())
        found = graph_log.find(records(), namespace, checkpoint_id)
        return (found, self._last(found.change, records).values) if found and found.change else None

    def _last(self, record: Record, records: Records) -> _Last:
        last = self._memory.last.get((self._id, record["ns"]))
        if last is None or last.values.token != record["token"]:
            last = _Last(graph_log.values_of(record, records(), last.values if last else None))
            self._memory.last.put((self._id, record["ns"]), last)
        return last

    def _parent(self, records: Records, namespace: str, checkpoint_id: str | None) -> _Last | None:
        found = graph_log.find(records(), namespace, checkpoint_id) if checkpoint_id else None
        return self._last(found.change, records) if found and found.change else None

    def _messages(self, namespace: str, channels: Mapping[str, Any]) -> Messages:
        if self._load is None:
            return {}
        return (graph_messages.of_subgraph if namespace else graph_messages.of_root)(channels)

    def _stored(self, namespace: str, last: _Last | None) -> Messages:
        is_readable = last and self._load
        channels = last.values.loaded(self._serde.loads_typed) if last and is_readable else {}
        return self._messages(namespace, channels)

    def _keys(self, namespace: str, last: _Last | None) -> list[str]:
        return last.keys if last and last.keys is not None else list(self._stored(namespace, last))

    def _write(
        self, plan: Callable[[Change, Records, Settled | None], None], gets: Messages | None = None
    ) -> None:
        def write(settled: Settled | None) -> None:
            self._conversation.write(
                lambda change: plan(change, _read_once(e.value for e in change.saved()), settled)
            )

        try:
            write(None)
        except _Unsettled as found:
            load = self._serde.loads_typed
            write(found.step.settle(self._child, self._messages_at, load, set(found.had), gets))

    def _child(self, namespace: str, parent: Conversation | None) -> Conversation:
        return Conversation(
            self._store,
            PROTOCOL,
            (self._id, namespace),
            cwd=self._cwd,
            parent=parent or self._conversation,
            description=namespace.rpartition("|")[2].partition(":")[0],
        )

    def _messages_at(self, record: Record) -> Messages:
        """Read again, as a redaction may have changed it since."""
        records = _read_once(dropwhile(lambda newer: newer["n"] > record["n"], self.records()))
        found = next(records(), None)
        return self._stored(record["ns"], self._last(found, records)) if found else {}

    def put(self, given: Record, state: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        """Store a checkpoint's record with its channels."""
        namespace, now = given["ns"], self._messages(given["ns"], state)
        channels = {name: self._serde.dumps_typed(value) for name, value in state.items()}
        early: list[Record] = []  # LangGraph stores a checkpoint while its tasks already run

        def plan(change: Change, records: Records, settled: Settled | None) -> None:
            record = graph_log.stamped(next(records(), None), given)
            parent = self._parent(records, namespace, given["parent"])
            base = parent.values if parent else None
            is_input = metadata.get("source") == "update" or bool(base and _INPUT in base.channels)
            if namespace:
                had = set(self._keys(namespace, parent))
                under = (metadata.get("parents") or {}).get("")
                record |= subgraphs.note([k for k in now if k not in had], under, is_input=is_input)
            else:
                main = graph_messages.main_channel(state)
                is_same = _only_grew(base.channels.get(main) if base else None, channels.get(main))
                edits = [] if is_same else graph_messages.edited(self._stored("", parent), now)
                had_keys = self._keys("", parent)
                record |= _follow(change, records, record, had_keys, now, edits, is_input, settled)
                recent = _since(records, record["parent"] or record["id"])
                _go_on(change, _writes_after(recent, record["parent"]), metadata.get("source"), now)
                early[:] = filter(graph_status.halts, _writes_after(recent, record["id"]))
            stored, since = graph_log.channel_fields(channels, base, record["n"])
            change.save(record | stored)
            last = _Last(Values(record["token"], channels, since), list(now))
            self._memory.last.put(
                (self._id, namespace), last
            )  # its token is found once it is stored

        self._write(plan, now)
        if early:
            self.put_writes(
                {"ns": "", "id": given["id"], "task": "", "path": "", "writes": []}, early
            )

    def put_writes(self, given: Record, early: Sequence[Record] = ()) -> None:
        """`early` are stored already, but came before their checkpoint."""

        def plan(change: Change, records: Records, settled: Settled | None) -> None:
            record = graph_log.stamped(next(records(), None), given)
            if early or (not given["ns"] and graph_status.halts(given)):
                record |= self._halt(change, records, [*early] or [given], settled)
            change.save(record)

        self._write(plan)

    def _halt(
        self, change: Change, records: Records, new: list[Record], settled: Settled | None
    ) -> Record:
        """Show why the run stopped, and what its sub-graphs had done until then."""
        recent = _since(records, checkpoint_id := new[0]["id"])
        latest, step = next(filter(_is_root_checkpoint, recent), None), Step(checkpoint_id, recent)
        if latest is None or latest["id"] != checkpoint_id:
            return {}  # its checkpoint is yet to come, or has been left behind
        if settled is None and step.is_unsettled:
            raise _Unsettled(step, self._keys("", self._last(latest, records)))
        ahead = [one for one in (settled.ahead if settled else ()) if one.id not in step.ahead]
        change.add(ahead)
        others = [record for record in _writes_after(recent, checkpoint_id) if record not in new]
        graph_status.show(change, others, new, self._load, anew=bool(ahead))
        return {"ahead": [message.id for message in ahead], "paid": settled.paid} if settled else {}

    def _append(self, new: Iterable[Record]) -> None:
        """Store records that may change which checkpoint is the latest."""

        def plan(change: Change, records: Records, _: Settled | None) -> None:
            added: list[Record] = []
            for record in new:
                added.append(
                    graph_log.stamped(added[-1] if added else next(records(), None), record)
                )
                change.save(added[-1])

            def all_records() -> Iterator[Record]:
                yield from reversed(added)
                yield from records()

            before, after = (graph_log.find(some(), "", None) for some in (records, all_records))
            if (before and before.change) != (latest := after and after.change):
                last = self._last(latest, all_records) if latest else None
                change.reset(graph_messages.inherited(self._stored("", last)))

        self._write(plan)

    def copy(self, records: list[Record]) -> None:
        """Add another thread's records, oldest first. That thread has paid for their messages."""
        copies = [dict(record) for record in records]
        for record in copies:
            if "ahead" in record:
                record["paid"] = record.pop("ahead") + record["paid"]
            record.pop("under", None)
        self._append(copies)

    def drop(self, keys: Iterable[Key]) -> None:
        if dropped := [[*key] for key in keys]:
            self._append([{"dropped": dropped}])


def _go_on(change: Change, writes: list[Record], source: str | None, now: Messages) -> None:
    """A checkpoint ends what its parent had stopped at. New input does so by its prompt, if any."""
    is_retry = source == "loop" or (source == "input" and not now)
    if is_retry and any(map(graph_status.has_failed, writes)):
        change.complete()
    elif source != "input":
        change.resume()


def _follow(
    change: Change,
    records: Records,
    record: Record,
    had: list[str],
    now: Messages,
    edits: list[str],
    is_input: bool,
    settled: Settled | None,
) -> Record:
    """Bring the readable copy to a root's checkpoint, and return the fields that say so."""
    latest = next(filter(_is_root_checkpoint, records()), {"id": None, "context": 0})
    goes_on = latest["id"] == record["parent"]
    step = Step(record["parent"], _since(records, record["parent"]) if goes_on else [])
    if settled is None and step.is_unsettled:
        raise _Unsettled(step, had)
    shown, paid = had + step.ahead, {*step.paid, *(settled.paid if settled else ())}
    known = set(shown)
    fresh = {key: message for key, message in now.items() if key not in known}
    new = graph_messages.added(fresh, is_input=is_input, paid=paid)
    if goes_on and "context" in latest:
        edits += [key for key in step.ahead if key in now]  # a reviewer may have changed them
        graph_messages.follow(change, shown, now, edits, new)
    elif goes_on and not edits and shown == list(now)[: len(shown)]:
        change.add(new)
        return {}  # the first release's copies have no keys, and can only be added to
    elif now or latest.get("context") != 0:
        by_key = {message.id: message for message in new}
        change.reset(by_key.get(old.id, old) for old in graph_messages.inherited(now))
    return {"context": len(now)}
