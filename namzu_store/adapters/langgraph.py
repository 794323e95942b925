"""A checkpoint saver for LangGraph."""

import builtins
import os
import random
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from namzu_store.adapters import extras

try:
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
except ModuleNotFoundError as error:
    raise extras.missing("langgraph", error) from error

from namzu_store import InvalidInputError, View, aio, awaiting
from namzu_store.adapters import Conversation, arguments, awaited, graph_log
from namzu_store.adapters.graph_log import Found, Key, Record, Values, pack, unpack
from namzu_store.adapters.graph_threads import PROTOCOL, Memory, Thread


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
        self._memory = Memory()

    def _thread(self, thread_id: object) -> Thread:
        return Thread(self._store, str(thread_id), self._cwd, self.serde, self._memory)

    def _thread_ids(self) -> builtins.list[str]:
        """Sub-graphs' own sessions are among them, and have no checkpoints."""
        return [one.ref.external_id for one in Conversation.all(self._store, PROTOCOL)]

    def _tuple(self, thread: str, found: Found, values: Values) -> CheckpointTuple:
        change = found.change or {}
        checkpoint = self.serde.loads_typed(unpack(change["checkpoint"]))
        return CheckpointTuple(
            _config(thread, change["ns"], change["id"]),
            checkpoint | {"channel_values": values.loaded(self.serde.loads_typed)},
            self._metadata(change),
            _config(thread, change["ns"], change["parent"]) if change["parent"] else None,
            [
                (task, channel, self.serde.loads_typed(value))
                for task, channel, value in graph_log.pending_writes(found.writes)
            ],
        )

    def _metadata(self, change: Record | None) -> Any:
        return self.serde.loads_typed(unpack(change["metadata"])) if change else {}

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Return a checkpoint with its pending writes, or None.

        Args:
            config: Names the thread, and may name a namespace and a checkpoint; by default, the
                latest.
        """
        thread, namespace = _where(config)
        result = self._thread(thread).find(namespace, get_checkpoint_id(config))
        return self._tuple(thread, *result) if result else None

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
            config: Names a thread, and may name a namespace and a checkpoint. None is all threads
                that are not in cold storage.
            filter: Values that a checkpoint's metadata must have.
            before: Names a checkpoint; only earlier ones are given.
            limit: The most to give. A negative one is no limit, as in SQLite.
        """
        settings = _settings(config) if config else {}
        threads = [str(settings["thread_id"])] if "thread_id" in settings else self._thread_ids()
        if limit is not None:
            arguments.require(limit, int, "limit")
        below = get_checkpoint_id(before) if before else None
        chosen = []
        for thread in threads:
            changes = builtins.list(self._thread(thread).records(restore="thread_id" in settings))
            for (namespace, key), found in graph_log.everything(changes).items():
                fits = settings.get("checkpoint_ns") in (None, namespace)
                fits &= settings.get("checkpoint_id") in (None, key) and (not below or key < below)
                metadata = self._metadata(found.change) if fits and filter else {}
                if fits and all(
                    metadata.get(name) == wanted for name, wanted in (filter or {}).items()
                ):
                    chosen.append((key, thread, found, changes))
        chosen.sort(key=lambda candidate: candidate[0], reverse=True)
        for _, thread, found, changes in chosen[: None if limit is None or limit < 0 else limit]:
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
        record: Record = {
            "ns": namespace,
            "id": checkpoint["id"],
            "parent": parent_id,
            "token": os.urandom(8).hex(),
            "checkpoint": pack(self.serde.dumps_typed(rest)),
            "metadata": pack(self.serde.dumps_typed(get_checkpoint_metadata(config, metadata))),
        }
        self._thread(thread).put(record, state, metadata)
        return _config(thread, namespace, checkpoint["id"])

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
        self._thread(thread).put_writes(
            about | {"task": task_id, "path": task_path, "writes": listed}
        )

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread from the disk.

        Args:
            thread_id: The thread.
        """
        self._thread(thread_id).delete()

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy all of a thread's checkpoints and writes to another thread.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: The thread that gets the copy.
        """
        source = self._thread(source_thread_id)
        records = builtins.list(source.records())[::-1]
        if records and source_thread_id != target_thread_id:
            self._thread(target_thread_id).copy(records, source.title())

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Drop the checkpoints of some runs, in all threads but cold ones. No space is freed.

        Args:
            run_ids: The runs, as a checkpoint's metadata names them.
        """
        arguments.require(run_ids, Iterable, "run_ids")
        wanted = {str(run_id) for run_id in run_ids}
        for thread in self._thread_ids() if wanted else ():
            found = graph_log.everything(self._thread(thread).records(restore=False))
            runs = {key: self._metadata(about.change).get("run_id") for key, about in found.items()}
            self._thread(thread).drop([key for key, run in runs.items() if str(run) in wanted])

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
            found = graph_log.everything(self._thread(thread).records())
            latest = dict(sorted(found))
            kept = {key for head in latest.items() for key in self._needed_by(head, found)}
            self._thread(thread).drop(sorted(found.keys() - kept))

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
            config: Names a thread, and may name a namespace and a checkpoint. None is all threads
                that are not in cold storage.
            filter: Values that a checkpoint's metadata must have.
            before: Names a checkpoint; only earlier ones are given.
            limit: The most to give. A negative one is no limit, as in SQLite.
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
        return await awaited(self.put, config, checkpoint, metadata, new_versions)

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
        await awaited(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        """Delete a thread from the disk.

        Args:
            thread_id: The thread.
        """
        await awaited(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Drop the checkpoints of some runs, in all threads but cold ones. No space is freed.

        Args:
            run_ids: The runs, as a checkpoint's metadata names them.
        """
        await awaited(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy all of a thread's checkpoints and writes to another thread.

        Args:
            source_thread_id: The thread to copy.
            target_thread_id: The thread that gets the copy.
        """
        await awaited(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Drop the old checkpoints of some threads, or delete the threads.

        Args:
            thread_ids: The threads.
            strategy: `keep_latest` keeps each namespace's latest checkpoint and those that it is
                built from, and frees no space. `delete` and `delete_all` delete from the disk.
        """
        await awaited(self.prune, thread_ids, strategy=strategy)
