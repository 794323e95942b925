"""A checkpoint saver for LangGraph."""

import asyncio
import builtins
import os
import random
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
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

from namzu_store.adapters import graph_log, graph_messages
from namzu_store.adapters.conversations import Conversation, to_the_end
from namzu_store.adapters.graph_log import Found, Key, Record, Values, pack, unpack
from namzu_store.api.view import View
from namzu_store.errors import InvalidInputError, RefusedError
from namzu_store.model import ExternalRef

PROTOCOL = "langgraph"
_CACHED_THREADS = 256


class _Last(NamedTuple):
    """The checkpoint that this process last saw of a namespace. Only ever a shortcut."""

    values: Values
    messages: graph_messages.Seen | None = None


def _where(config: RunnableConfig) -> tuple[str, str]:
    settings = config["configurable"]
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
    """Each thread is a session. With an encrypting `serde`, no readable copy is kept."""

    def __init__(
        self,
        store: View,
        *,
        cwd: str | os.PathLike[str] = ".",
        serde: SerializerProtocol | None = None,
    ) -> None:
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
        for entry in self._thread(thread).entries():
            newest = newest or (entry.seq, entry.ts)
            if (entry.seq, entry.ts) == seen_up_to:
                break
            known.add(entry.value.get("ns"))
        _remember(self._namespaces, thread, (newest, known))
        return namespace in known

    def _find(
        self, thread: str, namespace: str, checkpoint_id: str | None
    ) -> tuple[Found, _Last] | None:
        if namespace and not checkpoint_id and not self._has_namespace(thread, namespace):
            return None
        conversation = self._thread(thread)
        found = graph_log.find(conversation.values(), namespace, checkpoint_id)
        if found is None or found.record is None:
            return None
        last = self._last.get((thread, namespace))
        if last is None or last.values.token != found.record["token"]:
            known = last.values if last else None
            last = _Last(graph_log.values_of(found.record, conversation.values(), known))
            _remember(self._last, (thread, namespace), last)
        return found, last

    def _channels(self, values: Values) -> dict[str, Any]:
        return {name: self.serde.loads_typed(typed) for name, typed in values.channels.items()}

    def _tuple(self, thread: str, found: Found, values: Values) -> CheckpointTuple:
        record = found.record or {}
        checkpoint = self.serde.loads_typed(unpack(record["checkpoint"]))
        return CheckpointTuple(
            _config(thread, record["ns"], record["id"]),
            checkpoint | {"channel_values": self._channels(values)},
            self._metadata(record),
            _config(thread, record["ns"], record["parent"]) if record["parent"] else None,
            [
                (task, channel, self.serde.loads_typed(value))
                for task, channel, value in graph_log.pending_writes(found.writes)
            ],
        )

    def _metadata(self, record: Record | None) -> Any:
        return self.serde.loads_typed(unpack(record["metadata"])) if record else {}

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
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
        settings = config["configurable"] if config else {}
        threads = [str(settings["thread_id"])] if "thread_id" in settings else self._thread_ids()
        below = get_checkpoint_id(before) if before else None
        chosen = []
        for thread in threads:
            records = builtins.list(self._thread(thread).values())
            for (namespace, key), found in graph_log.everything(records).items():
                fits = settings.get("checkpoint_ns") in (None, namespace)
                fits &= settings.get("checkpoint_id") in (None, key) and (not below or key < below)
                metadata = self._metadata(found.record) if fits and filter else {}
                if fits and all(
                    metadata.get(name) == wanted for name, wanted in (filter or {}).items()
                ):
                    chosen.append((key, thread, found, records))
        chosen.sort(key=lambda candidate: candidate[0], reverse=True)
        for _, thread, found, records in islice(chosen, limit):
            record = found.record or {}
            older = (records[n] for n in range(records[0]["n"] - record["n"], len(records)))
            yield self._tuple(thread, found, graph_log.values_of(record, older, None))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (thread, namespace), parent_id = _where(config), get_checkpoint_id(config)
        rest: dict[str, Any] = dict(checkpoint)
        state = rest.pop("channel_values")
        channels = {name: self.serde.dumps_typed(value) for name, value in state.items()}
        record: Record = {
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
            record = graph_log.stamped(next(conversation.values(), None), record)
            base = parent[1].values if parent else None
            stored, since = graph_log.channels_record(channels, base, record["n"])
            if not namespace and not isinstance(self.serde, EncryptedSerializer):
                seen = parent[1].messages if parent else set()
                if seen is None and base:
                    seen = graph_messages.seen_in(self._channels(base))
                seen = graph_messages.add_new(session, state, seen or set())
            conversation.add(session, record | stored)
        _remember(
            self._last, (thread, namespace), _Last(Values(record["token"], channels, since), seen)
        )
        return _config(thread, namespace, checkpoint["id"])

    def _append(self, thread: str, records: Iterable[Record]) -> None:
        conversation = self._thread(thread)
        with conversation.writing() as session:
            last = next(conversation.values(), None)
            for record in records:
                conversation.add(session, last := graph_log.stamped(last, record))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread, namespace = _where(config)
        listed = [
            [WRITES_IDX_MAP.get(channel, index), channel, pack(self.serde.dumps_typed(value))]
            for index, (channel, value) in enumerate(writes)
        ]
        about = {"ns": namespace, "id": config["configurable"]["checkpoint_id"]}
        self._append(thread, [about | {"task": task_id, "path": task_path, "writes": listed}])

    def delete_thread(self, thread_id: str) -> None:
        self._thread(thread_id).delete()
        self._namespaces.pop(str(thread_id), None)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        records = builtins.list(self._thread(source_thread_id).values())[::-1]
        if not records or source_thread_id == target_thread_id:
            return
        self._append(str(target_thread_id), records)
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
        wanted = {str(run_id) for run_id in run_ids}
        for thread in self._thread_ids() if wanted else ():
            try:
                found = graph_log.everything(self._thread(thread).values())
            except RefusedError:  # in cold storage
                continue
            runs = {key: self._metadata(about.record).get("run_id") for key, about in found.items()}
            self._drop(thread, [key for key, run in runs.items() if str(run) in wanted])

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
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
        missing = set(self._metadata(found[key].record).get("counters_since_delta_snapshot") or ())
        while key in found and (record := found[key].record):
            yield key
            if not (missing := missing - record["channels"].keys()):
                return
            key = key[0], record["parent"]

    def get_next_version(self, current: str | None, channel: None) -> str:
        """The random part keeps branches of one thread from sharing a version."""
        number = int(str(current or 0).split(".")[0])
        return f"{number + 1:032}.{random.getrandbits(48):016}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while checkpoint := await asyncio.to_thread(lambda: next(found, None)):
            yield checkpoint

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await to_the_end(lambda: self.put(config, checkpoint, metadata, new_versions))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await to_the_end(lambda: self.put_writes(config, writes, task_id, task_path))

    async def adelete_thread(self, thread_id: str) -> None:
        await to_the_end(lambda: self.delete_thread(thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await to_the_end(lambda: self.delete_for_runs(run_ids))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await to_the_end(lambda: self.copy_thread(source_thread_id, target_thread_id))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await to_the_end(lambda: self.prune(thread_ids, strategy=strategy))
