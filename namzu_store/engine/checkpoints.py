"""Checkpoint files. One counts only once a `checkpoint_written` record commits it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import groupby
from typing import Annotated, Any

import msgspec

from namzu_store import values
from namzu_store.engine.journal import Journal
from namzu_store.errors import DamagedDataError, InvalidInputError, NotFoundError
from namzu_store.format import drafts, ids, sdk
from namzu_store.format.chain import START, Draft, Head
from namzu_store.format.records import (
    CheckpointWritten,
    Cost,
    Part,
    Usage,
)
from namzu_store.format.spend import Spend
from namzu_store.log import digests, disk, layout, spills
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.model import Checkpoint

_Finite = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class _Guards(Part):
    iteration: _Finite
    elapsed_ms: _Finite


class _Document(Part):
    v: Annotated[int, msgspec.Meta(ge=1, le=1)]
    checkpoint_id: str
    session_id: str
    turn_id: str
    iteration: int
    through_seq: int
    through_sha256: str
    token_usage: Usage
    cost_info: Cost
    guards: _Guards
    review: dict[str, Any]
    turn_created_at: str
    created_at: str
    working_state: Any = None


class TurnProgress(msgspec.Struct):
    """How far a turn has come."""

    turn_id: str
    started_at: str
    iteration: int = 0
    spent: Spend = msgspec.field(default_factory=Spend)
    elapsed_ms: int = 0
    prompt_id: str = ""


def write_file(
    journal: Journal,
    progress: TurnProgress,
    state: Any = None,
    checkpoint_id: str | None = None,
    at: str | None = None,
) -> tuple[Checkpoint, Draft]:
    """A checkpoint of the log as it stands, and the record that commits it."""
    values.check(state, "state")
    head: Head = journal.appender.head
    checkpoint_id, at, spent = checkpoint_id or ids.new_id(), at or ids.now(), progress.spent
    document = {
        "v": 1,
        "kind": "checkpoint",
        "checkpointId": checkpoint_id,
        "sessionId": journal.id,
        "turnId": progress.turn_id,
        "iteration": progress.iteration,
        "throughSeq": head.seq,
        "throughSha256": head.sha256,
        "tokenUsage": spent.payload()["usage"],
        "costInfo": spent.payload()["cost"],
        "guards": {"iteration": progress.iteration, "elapsedMs": progress.elapsed_ms},
        "review": {"structuredAttempts": 0, "answerAttempts": 0, "nativeStructuredAttempts": 0},
        "turnCreatedAt": progress.started_at,
        "createdAt": at,
    }
    if state is not None:
        document["workingState"] = sdk.wrap_state(state)
    data = values.dumps(document)
    if len(data) > values.MAX_BODY:
        raise InvalidInputError(f"a checkpoint may be {values.MAX_BODY >> 20} MiB at most")
    name = layout.checkpoint_in_folder(checkpoint_id)
    path = f"{journal.appender.folder}/{name}"
    with disk.reporting("write", path):
        disk.make_folders(os.path.dirname(path), levels=2)
        disk.replace(path, [data], durable=journal.appender.durable)
    record = drafts.record(
        "checkpoint_written",
        progress.turn_id,
        checkpointId=checkpoint_id,
        iteration=progress.iteration,
        throughSeq=head.seq,
        throughSha256=head.sha256,
        path=name,
        docSha256=sha256(data).hexdigest(),
    )
    turn_id, iteration = progress.turn_id, progress.iteration
    made = Checkpoint(
        checkpoint_id, journal.id, turn_id, iteration, head.seq, at, spent.tokens, state
    )
    return made, record


@contextmanager
def _committed(log: LogFile) -> Iterator[dict[str, tuple[CheckpointWritten, int]]]:
    """Oldest first, each with its offset."""
    digest = digests.of(log.path)
    with digest.guard:
        if digest.damage:
            raise damage_error(log.path, digest.damage)
        yield digest.checkpoints


def every(log: LogFile) -> list[Checkpoint]:
    with _committed(log) as known:
        found = list(known.values())
    return [_load(log, *entry) for entry in found]


def named(log: LogFile, wanted: str) -> Checkpoint:
    """By its id or a unique end of that, by the id that it was imported with, or `latest`."""
    with _committed(log) as known:
        if wanted == "latest" and known:
            newest_first = (record for record, _ in reversed(known.values()))
            _, of_last_turn = next(groupby(newest_first, lambda record: record.turn_id))
            wanted = max(of_last_turn, key=lambda record: record.iteration).checkpoint_id
        fitting = [key for key in (wanted, ids.derived_id("checkpoint", wanted)) if key in known]
        if not fitting and 4 <= len(wanted) < 36:
            fitting = [key for key in known if key.endswith(wanted)]
        if len(fitting) != 1:
            raise NotFoundError(f"{log.path} has no checkpoint {wanted!r}")
        found = known[fitting[0]]
    return _load(log, *found)


def _load(log: LogFile, record: CheckpointWritten, offset: int) -> Checkpoint:
    name = layout.checkpoint_in_folder(record.checkpoint_id)
    path = f"{layout.session_folder(log.path)}/{name}"
    earlier = (head for _, head in log.backwards(before=offset) if head.seq <= record.through_seq)
    line_hash = next(earlier, START).sha256
    try:
        data = spills.side_file(path, values.MAX_BODY + 1, record.doc_sha256)
        if data is None:
            raise ValueError("its hash is not the one that the log recorded")
        document = msgspec.convert(values.loads(data), _Document)
        if not line_hash == document.through_sha256 == record.through_sha256:
            raise ValueError(f"line {record.through_seq} of the log is not the one it was made at")
    except (OSError, ValueError) as error:
        disk.raise_if_passing(error)
        raise DamagedDataError(f"checkpoint {path} is damaged: {error}", path=path) from None
    return Checkpoint(
        record.checkpoint_id,
        record.session_id.lower(),
        document.turn_id,
        document.iteration,
        record.through_seq,
        document.created_at,
        document.token_usage.total_tokens,
        sdk.unwrap_state(document.working_state),
    )


def prune(journal: Journal, checkpoint_ids: Iterable[str]) -> list[str]:
    if pruned := list(checkpoint_ids):
        journal.write(drafts.record("checkpoint_pruned", checkpointIds=pruned))
        journal.commit()
        for key in pruned:
            path = f"{journal.appender.folder}/{layout.checkpoint_in_folder(key)}"
            with disk.reporting("remove", path):
                disk.remove(path)
    return pruned
