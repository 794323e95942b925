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
    ReadableMessage,
    graph_edits,
    graph_log,
    graph_messages,
    graph_status,
    subgraphs,
)
from namzu_store.adapters.graph_log import Found, Key, Record, Typed, Values, is_root_checkpoint
from namzu_store.adapters.graph_messages import INPUT, SAVED, Messages
from namzu_store.adapters.subgraphs import Settled, Step
from namzu_store.recent import Recent

PROTOCOL = "langgraph"
_CACHED_THREADS = 256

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
        self.conversations = Recent[str, Conversation](_CACHED_THREADS)


class _News(NamedTuple):
    """How a checkpoint's messages differ from its parent's, which `had` some keys."""

    had: list[str]
    now: Messages
    before: Messages  # empty if no message was edited
    inputs: set[str]
    repeats: set[str]

    def answered_again(self) -> list[str]:
        keys = graph_messages.answered_again(self.before, self.now) if self.before else []
        return [key for key in keys if key not in self.inputs and key not in self.repeats]


class _Unsettled(Exception):
    """Sub-graphs' sessions must be written first, which cannot be done under the thread's lock."""

    def __init__(self, step: Step, had: list[str]) -> None:
        self.step, self.had = step, had


def _read_once(records: Iterator[Record]) -> Records:
    (shared,) = tee(records, 1)
    return lambda: copy(shared)


def _since(records: Records, checkpoint_id: str | None) -> list[Record]:
    """All that can be about a checkpoint, or come after it."""
    if not checkpoint_id:
        return []
    return list(takewhile(lambda record: record["high"] >= checkpoint_id, records()))


def _writes_after(records: list[Record], checkpoint_id: str | None) -> list[Record]:
    """The root's, oldest first."""
    return [r for r in records[::-1] if "writes" in r and (r["ns"], r["id"]) == ("", checkpoint_id)]


def _stopped_at(records: Records, checkpoint_id: str | None) -> tuple[str | None, list[Record]]:
    """The writes that say why the root stopped at a checkpoint, and the one that they are after."""
    recent = _since(records, checkpoint_id)
    writes = _writes_after(recent, checkpoint_id)
    found = next((r for r in recent if "stopped" in r and r["id"] == checkpoint_id), None)
    if found is None or any(map(graph_status.halts, writes)):
        return checkpoint_id, writes
    return found["stopped"], _writes_after(_since(records, found["stopped"]), found["stopped"])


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
        if (conversation := memory.conversations.get(thread_id)) is None:
            conversation = Conversation(store, PROTOCOL, thread_id, cwd=cwd)
            memory.conversations.put(thread_id, conversation)
        self._conversation = conversation
        self._load = None if isinstance(serde, EncryptedSerializer) else serde.loads_typed

    def records(self, *, restore: bool = True) -> Iterator[Record]:
        """Newest first."""
        return (entry.value for entry in self._conversation.saved(restore=restore))

    def title(self) -> str | None:
        session = self._conversation.session()
        return session.title if session else None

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
            description=subgraphs.node_of(namespace),
        )

    def _messages_at(self, record: Record) -> Messages:
        """Read again, as a redaction may have changed it since."""
        records = _read_once(dropwhile(lambda newer: newer["n"] > record["n"], self.records()))
        found = next(records(), None)
        return self._stored(record["ns"], self._last(found, records)) if found else {}

    def _written(self, writes: Iterable[Record], channel: str) -> list[Any]:
        """The messages that some writes have for a channel."""
        stored = (value for record in writes for value in graph_log.written(record, channel))
        load = self._load
        return (
            [one for value in stored for one in graph_messages.within(load(value))] if load else []
        )

    def _news(
        self,
        namespace: str,
        parent: _Last | None,
        now: Messages,
        channels: Mapping[str, Typed],
        names: Iterable[str],
        source: str | None,
    ) -> _News:
        """`names` are the channels that have the messages."""
        old, had = parent.values.channels if parent else {}, self._keys(namespace, parent)
        lists = [(old.get(name), channels.get(name)) for name in names]
        is_same = all(graph_edits.only_grew(*pair) for pair in lists) or (
            len(lists) == 1 and graph_edits.kept_alike(lists[0][0], had, lists[0][1], now)
        )
        before = {} if is_same else self._stored(namespace, parent)
        if source in ("update", "fork") or (INPUT in old and SAVED not in channels):
            return _News(had, now, before, set(now), set())
        inputs: set[str] = set()
        if INPUT in old and now:  # an entrypoint takes its input and answers in one step
            given, known = graph_messages.within(self._serde.loads_typed(old[INPUT])), set(had)
            inputs = graph_messages.among({k: m for k, m in now.items() if k not in known}, given)
        return _News(had, now, before, inputs, graph_messages.echoed(now, len(had)))

    def put(self, given: Record, state: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        """Store a checkpoint's record with its channels."""
        namespace, now = given["ns"], self._messages(given["ns"], state)
        channels = {name: self._serde.dumps_typed(value) for name, value in state.items()}
        main, source = graph_messages.main_channel(state), metadata.get("source")
        names = graph_messages.channels_of(state) if namespace else [main]
        early: list[Record] = []  # LangGraph stores a checkpoint while its tasks already run

        def plan(change: Change, records: Records, settled: Settled | None) -> None:
            record = graph_log.stamped(next(records(), None), given)
            parent = self._parent(records, namespace, given["parent"])
            base = parent.values if parent else None
            news = self._news(namespace, parent, now, channels, names, source)
            if namespace:
                record |= _note(news, (metadata.get("parents") or {}).get(""))
            else:
                recent = _since(records, record["parent"] or record["id"])
                commands = filter(graph_status.is_callers, _writes_after(recent, record["parent"]))
                if seeds := self._written(commands, main):
                    seeded = graph_messages.among(now, seeds)
                    news.repeats.update(seeded.difference(graph_messages.prompts(now)))
                is_due = source in ("update", "fork") and graph_status.has_next(state)
                record |= self._move(change, records, record, news, settled, source, is_due)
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

    def _move(
        self,
        change: Change,
        records: Records,
        record: Record,
        news: _News,
        settled: Settled | None,
        source: str | None,
        is_due: bool,
    ) -> Record:
        """Bring the messages and the status to a root's checkpoint, and return its fields.

        `is_due`: the caller made it, and has left a node to run.
        """
        stopped, writes = _stopped_at(records, record["parent"])
        if source == "loop" and any(map(graph_status.halts, writes)):
            change.resume()  # before the context moves, which would cancel the wait
        fields, has_moved = _follow(change, records, record, news, settled)
        if not (is_due and (halts := graph_status.standing(writes))):
            graph_status.go_on(change, writes, source, has_messages=bool(news.now))
            return fields
        if has_moved:
            graph_status.show(change, [], halts, self._load, anew=True)
        return fields | {"stopped": stopped}

    def put_writes(self, given: Record, early: Sequence[Record] = ()) -> None:
        """`early` are stored already, but came before their checkpoint."""

        def plan(change: Change, records: Records, settled: Settled | None) -> None:
            record = graph_log.stamped(next(records(), None), given)
            if early or (not given["ns"] and graph_status.halts(given)):
                record |= self._halt(change, records, [*early] or [given], settled)
            elif "halted" in record and not given["ns"] and _ends_beside_a_halt(records, given):
                record |= self._halt(change, records, [given], settled)
            change.save(record)

        self._write(plan)

    def _halt(
        self, change: Change, records: Records, new: list[Record], settled: Settled | None
    ) -> Record:
        """Show why the run stopped, and what its sub-graphs and other tasks had done until then."""
        recent = _since(records, checkpoint_id := new[0]["id"])
        latest, step = next(filter(is_root_checkpoint, recent), None), Step(checkpoint_id, recent)
        if latest is None or latest["id"] != checkpoint_id:
            return {}  # its checkpoint is yet to come, or has been left behind
        if settled is None and step.is_unsettled:
            raise _Unsettled(step, self._keys("", self._last(latest, records)))
        others = [record for record in _writes_after(recent, checkpoint_id) if record not in new]
        below, paid, calls = settled or Settled([], [], [])
        beside = self._pending(self._last(latest, records), [*others, *new], {*step.paid, *paid})
        first = {one.id: one for one in beside} | {one.id: one for one in below}
        ahead = [one for key, one in first.items() if key not in step.ahead]
        change.add(ahead)
        for call in calls:
            change.add_usage(**call)
        graph_status.show(change, others, new, self._load, anew=bool(ahead))
        return {"halted": True, "ahead": [message.id for message in ahead], "paid": paid}

    def _pending(self, last: _Last, writes: list[Record], paid: set[str]) -> list[ReadableMessage]:
        """The new messages of a step that has not ended, which `get_state` shows too."""
        commands = list(filter(graph_status.is_callers, writes))
        done = [r for r in writes if graph_status.is_nodes(r) and not graph_status.halts(r)]
        if not (self._load and (commands or done)):
            return []
        state = last.values.loaded(self._load)
        main, had = graph_messages.main_channel(state), graph_messages.of_root(state)
        seeds = graph_messages.identified(self._written(commands, main))
        found = seeds | graph_messages.identified(self._written(done, main))
        new = {key: message for key, message in found.items() if key not in had}
        unpaid = seeds.keys() - graph_messages.prompts(seeds)
        return graph_messages.added(new, inputs=(), paid=paid | unpaid)

    def _append(self, new: Iterable[Record], title: str | None = None) -> None:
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
            latest = after.change if after else None
            if has_moved := (before and before.change) != latest:
                last = self._last(latest, all_records) if latest else None
                change.reset(graph_messages.inherited(self._stored("", last)))
            if latest and (has_moved or "context" not in latest):
                halts = graph_status.standing(_stopped_at(all_records, latest["id"])[1])
                graph_status.show(change, [], halts, self._load, anew=True)
            if title and change.is_new:
                change.rename(title, derived=True)

        self._write(plan)

    def copy(self, records: list[Record], title: str | None) -> None:
        """Add another thread's records, oldest first. That thread has paid for their messages."""
        copies = [dict(record) for record in records]
        for record in copies:
            if "ahead" in record:
                record["paid"] = record.pop("ahead") + record["paid"]
            record.pop("under", None)
        self._append(copies, title)

    def drop(self, keys: Iterable[Key]) -> None:
        if dropped := [[*key] for key in keys]:
            self._append([{"dropped": dropped}])


def _ends_beside_a_halt(records: Records, new: Record) -> bool:
    """Whether these are a task's results, while another of its step waits or has failed."""
    writes = _writes_after(_since(records, new["id"]), new["id"])
    is_resumed = any(r["task"] == new["task"] and graph_status.halts(r) for r in writes)
    return graph_status.is_nodes(new) and not is_resumed and bool(graph_status.standing(writes))


def _note(news: _News, under: str | None) -> Record:
    old = {*news.had, *news.repeats}
    new = [key for key in news.now if key not in old]
    replaced = {
        key: [graph_messages.calls_of(some[key]) for some in (news.before, news.now)]
        for key in news.answered_again()
    }
    given = [key for key in new if key in news.inputs]
    return subgraphs.note(under, given, [key for key in new if key not in news.inputs], replaced)


def _follow(
    change: Change, records: Records, record: Record, news: _News, settled: Settled | None
) -> tuple[Record, bool]:
    """Bring the readable copy to a root's checkpoint.

    Returns the fields that say so, and whether the status that it showed may be gone.
    """
    latest = next(filter(is_root_checkpoint, records()), {"id": None, "context": 0})
    goes_on, now = latest["id"] == record["parent"], news.now
    step = Step(record["parent"], _since(records, record["parent"]) if goes_on else [])
    if settled is None and step.is_unsettled:
        raise _Unsettled(step, news.had)
    _, paid, calls = settled or Settled([], [], [])
    shown = news.had + step.ahead
    known = set(shown)
    fresh = {key: message for key, message in now.items() if key not in known}
    new = graph_messages.added(fresh, inputs=news.inputs, paid={*step.paid, *paid, *news.repeats})
    edits = graph_messages.edited(news.before, now) if news.before else []
    fields, is_keyed = {"context": len(now)}, goes_on and "context" in latest
    if is_keyed:
        edits += [key for key in step.ahead if key in now]  # a reviewer may have changed them
        graph_messages.follow(change, shown, now, edits, new)
    elif goes_on and not edits and shown == list(now)[: len(shown)]:
        change.add(new)
        fields = {}  # the first release's copies have no keys, and can only be added to
    elif now or latest.get("context") != 0:
        by_key = {message.id: message for message in new}
        change.reset(by_key.get(old.id, old) for old in graph_messages.inherited(now))
    again = (call for key in news.answered_again() for call in graph_messages.calls_of(now[key]))
    for call in (*calls, *again):
        change.add_usage(**call)
    return fields, not (is_keyed and shown == list(now))
