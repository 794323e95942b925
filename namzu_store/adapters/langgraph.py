"""A checkpoint saver for LangGraph."""

import builtins
import os
import random
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from namzu_store import ExternalRef, InvalidInputError, RefusedError, View, aio, awaiting
from namzu_store.adapters import arguments, graph_log, graph_messages
from namzu_store.adapters.earlier import Conversation
from namzu_store.adapters.graph_log import Change, Found, Key, Values, pack, unpack

PROTOCOL = "langgraph"
_CACHED_THREADS = 256


class _Last(NamedTuple):
    """The checkpoint that this process last saw of a namespace. Only ever a shortcut."""

    values: Values
    messages: graph_messages.Seen | None = None


def _settings(config: RunnableConfig) -> dict[str, Any]:
    arguments.require(config, Mapping, "config")
    arguments.require(config.get("configurable"), Mapping, "config's configurable")
    return config["configurable"]


def _where(config: RunnableConfig) -> tuple[str, str]:
    settings = _settings(config)
    if "thread_id" not in settings:
        raise InvalidInputError("config's configurable has no thread_id")
    return str(settings["thread_id"]), settings.get("checkpoint_ns") or ""


def _config(thread: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    settings = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": settings}


def _remember(cache: dict[Any, Any], key: object, value: object) -> None:
    cache.pop(key, None)
    cache[key] = value
    for oldest in list(cache)[:-_CACHED_THREADS]:
        cache.pop(oldest, None)


class NamzuSaver(BaseCheckpointSaver[str]):
    """Keeps each LangGraph thread as a session, for sync and async graphs."""

    def __init__(
        self,
        store: View | aio.View,
        *,
        cwd: str | os.PathLike[str] = ".",
        serde: SerializerProtocol | None = None,
    ) -> None:
        """Make a saver to give to `compile` as `checkpointer`.

        Args:
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that new threads go to.
            serde: Turns values into bytes. With an `EncryptedSerializer`, no readable copy of the
                messages is kept.
        """
        store = arguments.require_home(store, cwd)
        super().__init__(serde=serde)
        self._store, self._cwd = store, cwd
        self._last: dict[tuple[str, str], _Last] = {}
        self._namespaces: dict[str, tuple[object, set[str]]] = {}

    def _thread(self, thread_id: str) -> Conversation:
        return Conversation(self._store, ExternalRef(PROTOCOL, str(thread_id)), self._cwd)

    def _thread_ids(self) -> builtins.list[str]:
        self._store.refresh()
        return builtins.list(self._store.refs(PROTOCOL))

    def _has_namespace(self, thread: str, namespace: str) -> bool:
        """Each run of a subgraph asks for a new one, and must not cost a read of the thread."""
        seen_up_to, known = self._namespaces.get(thread, (None, set()))
        newest = None
        for item in self._thread(thread).data():
            newest = newest or (item.seq, item.ts)
            if (item.seq, item.ts) == seen_up_to:
                break
            known.add(item.value.get("ns"))
        _remember(self._namespaces, thread, (newest, known))
        return namespace in known

    def _find(
        self, thread: str, namespace: str, checkpoint_id: str | None
    ) -> tuple[Found, _Last] | None:
        if namespace and not checkpoint_id and not self._has_namespace(thread, namespace):
            return None
        conversation = self._thread(thread)
        found = graph_log.find(conversation.values(), namespace, checkpoint_id)
        if found is None or found.change is None:
            return None
        last = self._last.get((thread, namespace))
        if last is None or last.values.token != found.change["token"]:
            known = last.values if last else None
            last = _Last(graph_log.values_of(found.change, conversation.values(), known))
            _remember(self._last, (thread, namespace), last)
        return found, last

    def _channels(self, values: Values) -> dict[str, Any]:
        return {name: self.serde.loads_typed(typed) for name, typed in values.channels.items()}

    def _tuple(self, thread: str, found: Found, values: Values) -> CheckpointTuple:
        change = found.change or {}
        checkpoint = self.serde.loads_typed(unpack(change["checkpoint"]))
        return CheckpointTuple(
            _config(thread, change["ns"], change["id"]),
            checkpoint | {"channel_values": self._channels(values)},
            self._metadata(change),
            _config(thread, change["ns"], change["parent"]) if change["parent"] else None,
            [
                (task, channel, self.serde.loads_typed(value))
                for task, channel, value in graph_log.pending_writes(found.writes)
            ],
        )

    def _metadata(self, change: Change | None) -> Any:
        return self.serde.loads_typed(unpack(change["metadata"])) if change else {}

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Return a checkpoint with its pending writes, or None.

        Args:
            config: Names the thread, and may name a namespace and a checkpoint; by default, the
                latest.
        """
        thread, namespace = _where(config)
        result = self._find(thread, namespace, get_checkpoint_id(config))
        return self._tuple(thread, result[0], result[1].values) if result else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield checkpoints, newest first.

        Args:
            config: Names a thread, and may name a namespace and a checkpoint. None is all threads.
            filter: Values that a checkpoint's metadata must have.
            before: Names a checkpoint; only earlier ones are given.
            limit: The most to give.
        """
        settings = _settings(config) if config else {}
        threads = [str(settings["thread_id"])] if "thread_id" in settings else self._thread_ids()
        if limit is not None:
            arguments.require(limit, int, "limit")
        below = get_checkpoint_id(before) if before else None
        chosen = []
        for thread in threads:
            changes = builtins.list(self._thread(thread).values())
            for (namespace, key), found in graph_log.everything(changes).items():
                fits = settings.get("checkpoint_ns") in (None, namespace)
                fits &= settings.get("checkpoint_id") in (None, key) and (not below or key < below)
                metadata = self._metadata(found.change) if fits and filter else {}
                if fits and all(
                    metadata.get(name) == wanted for name, wanted in (filter or {}).items()
                ):
                    chosen.append((key, thread, found, changes))
        chosen.sort(key=lambda candidate: candidate[0], reverse=True)
        for _, thread, found, changes in islice(chosen, limit):
            change = found.change or {}
            older = (changes[n] for n in range(changes[0]["n"] - change["n"], len(changes)))
            yield self._tuple(thread, found, graph_log.values_of(change, older, None))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint, and return the config that names it.

        Args:
            config: Names the thread, the namespace and the checkpoint's parent.
            checkpoint: The graph's state.
            metadata: What to store beside it.
            new_versions: Not used: what changed is found by comparing with the parent.
        """
        (thread, namespace), parent_id = _where(config), get_checkpoint_id(config)
        arguments.require(checkpoint, Mapping, "checkpoint")
        arguments.require(metadata, Mapping, "metadata")
        rest: dict[str, Any] = dict(checkpoint)
        state = rest.pop("channel_values")
        channels = {name: self.serde.dumps_typed(value) for name, value in state.items()}
        change: Change = {
            "ns": namespace,
            "id": checkpoint["id"],
            "parent": parent_id,
            "token": os.urandom(8).hex(),
            "checkpoint": pack(self.serde.dumps_typed(rest)),
            "metadata": pack(self.serde.dumps_typed(get_checkpoint_metadata(config, metadata))),
        }
        conversation, seen = self._thread(thread), None
        with conversation.writing() as session:
            parent = self._find(thread, namespace, parent_id) if parent_id else None
            change = graph_log.stamped(next(conversation.values(), None), change)
            base = parent[1].values if parent else None
            stored, since = graph_log.channel_fields(channels, base, change["n"])
            if not namespace and not isinstance(self.serde, EncryptedSerializer):
                seen = parent[1].messages if parent else set()
                if seen is None and base:
                    seen = graph_messages.seen_in(self._channels(base))
                seen = graph_messages.add_new(session, state, seen or set())
            conversation.add(session, change | stored)
        _remember(
            self._last, (thread, namespace), _Last(Values(change["token"], channels, since), seen)
        )
        return _config(thread, namespace, checkpoint["id"])

    def _append(self, thread: str, changes: Iterable[Change]) -> None:
        conversation = self._thread(thread)
        with conversation.writing() as session:
            last = next(conversation.values(), None)
            for change in changes:
                conversation.add(session, last := graph_log.stamped(last, change))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Store what a task wrote after a checkpoint.

        Args:
            config: Names the thread, the namespace and the checkpoint.
            writes: Pairs of a channel and a value.
            task_id: The task that wrote them.
            task_path: The task's path, by which writes are ordered.
        """
        thread, namespace = _where(config)
        arguments.require(writes, Iterable, "writes")
        listed = [
            [WRITES_IDX_MAP.get(channel, index), channel, pack(self.serde.dumps_typed(value))]
            for index, (channel, value) in enumerate(writes)
        ]
        about = {"ns": namespace, "id": config["configurable"]["checkpoint_id"]}
        self._append(thread, [about | {"task": task_id, "path": task_path, "writes": listed}])

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread from the disk.

        Args:
            thread_id: The thread.
        """
        self._thread(thread_id).delete()
        self._namespaces.pop(str(thread_id), None)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy all of a thread's checkpoints and writes to another thread.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: The thread that gets the copy.
        """
        changes = builtins.list(self._thread(source_thread_id).values())[::-1]
        if not changes or source_thread_id == target_thread_id:
            return
        self._append(str(target_thread_id), changes)
        if latest := self.get_tuple({"configurable": {"thread_id": target_thread_id}}):
            self._copy_messages(str(target_thread_id), latest.checkpoint["channel_values"])

    def _copy_messages(self, thread: str, channels: dict[str, Any]) -> None:
        if not isinstance(self.serde, EncryptedSerializer):
            with self._thread(thread).writing() as session:
                graph_messages.add_new(session, channels, set(), paid=True)

    def _drop(self, thread: str, keys: Iterable[Key]) -> None:
        if dropped := [[*key] for key in keys]:
            self._append(thread, [{"dropped": dropped}])

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Drop the checkpoints of some runs, in all threads. No space is freed.

        Args:
            run_ids: The runs, as a checkpoint's metadata names them.
        """
        arguments.require(run_ids, Iterable, "run_ids")
        wanted = {str(run_id) for run_id in run_ids}
        for thread in self._thread_ids() if wanted else ():
            try:
                found = graph_log.everything(self._thread(thread).values())
            except RefusedError:  # in cold storage
                continue
            runs = {key: self._metadata(about.change).get("run_id") for key, about in found.items()}
            self._drop(thread, [key for key, run in runs.items() if str(run) in wanted])

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Drop the old checkpoints of some threads, or delete the threads.

        Args:
            thread_ids: The threads.
            strategy: `keep_latest` keeps each namespace's latest checkpoint and those that it is
                built from, and frees no space. `delete` and `delete_all` delete from the disk.
        """
        arguments.require(thread_ids, Iterable, "thread_ids")
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise InvalidInputError(f"the strategy is keep_latest or delete, not {strategy!r}")
        for thread in map(str, thread_ids):
            if strategy != "keep_latest":
                self.delete_thread(thread)
                continue
            found = graph_log.everything(self._thread(thread).values())
            latest = dict(sorted(found))
            kept = {key for head in latest.items() for key in self._needed_by(head, found)}
            self._drop(thread, sorted(found.keys() - kept))

    def _needed_by(self, key: Key, found: dict[Key, Found]) -> Iterator[Key]:
        """A delta channel is rebuilt from ancestors' writes, back to its last snapshot."""
        missing = set(self._metadata(found[key].change).get("counters_since_delta_snapshot") or ())
        while key in found and (change := found[key].change):
            yield key
            if not (missing := missing - change["channels"].keys()):
                return
            key = key[0], change["parent"]

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Return a channel's next version, whose random part tells a thread's branches apart.

        Args:
            current: The channel's version, or None for a new channel.
            channel: Not used.
        """
        number = int(str(current or 0).split(".")[0])
        return f"{number + 1:032}.{random.getrandbits(48):016}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Return a checkpoint with its pending writes, or None.

        Args:
            config: Names the thread, and may name a namespace and a checkpoint; by default, the
                latest.
        """
        return await awaiting.read(lambda: self.get_tuple(config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """Yield checkpoints, newest first.

        Args:
            config: Names a thread, and may name a namespace and a checkpoint. None is all threads.
            filter: Values that a checkpoint's metadata must have.
            before: Names a checkpoint; only earlier ones are given.
            limit: The most to give.
        """
        found = self.list(config, filter=filter, before=before, limit=limit)
        while checkpoint := await awaiting.read(lambda: next(found, None)):
            yield checkpoint

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint, and return the config that names it.

        Args:
            config: Names the thread, the namespace and the checkpoint's parent.
            checkpoint: The graph's state.
            metadata: What to store beside it.
            new_versions: Not used: what changed is found by comparing with the parent.
        """
        return await awaiting.change(
            awaiting.repeatable(self.put, config, checkpoint, metadata, new_versions)
        )

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Store what a task wrote after a checkpoint.

        Args:
            config: Names the thread, the namespace and the checkpoint.
            writes: Pairs of a channel and a value.
            task_id: The task that wrote them.
            task_path: The task's path, by which writes are ordered.
        """
        await awaiting.change(
            awaiting.repeatable(self.put_writes, config, writes, task_id, task_path)
        )

    async def adelete_thread(self, thread_id: str) -> None:
        """Delete a thread from the disk.

        Args:
            thread_id: The thread.
        """
        await awaiting.change(awaiting.repeatable(self.delete_thread, thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Drop the checkpoints of some runs, in all threads. No space is freed.

        Args:
            run_ids: The runs, as a checkpoint's metadata names them.
        """
        await awaiting.change(awaiting.repeatable(self.delete_for_runs, run_ids))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy all of a thread's checkpoints and writes to another thread.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: The thread that gets the copy.
        """
        await awaiting.change(
            awaiting.repeatable(self.copy_thread, source_thread_id, target_thread_id)
        )

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Drop the old checkpoints of some threads, or delete the threads.

        Args:
            thread_ids: The threads.
            strategy: `keep_latest` keeps each namespace's latest checkpoint and those that it is
                built from, and frees no space. `delete` and `delete_all` delete from the disk.
        """
        await awaiting.change(awaiting.repeatable(self.prune, thread_ids, strategy=strategy))
