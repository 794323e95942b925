"""What logs say, read without the index and kept up as they grow.

Whatever must be right (a version, a limit, a guard) is decided from these.
"""

import os
import threading
from collections import OrderedDict, defaultdict
from typing import Any

from namzu_store.format.chain import Checked, Damage
from namzu_store.format.records import CheckpointPruned, CheckpointWritten
from namzu_store.format.reducer import Reducer
from namzu_store.format.state import State
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.log.scan import Stamp

_KEPT = 2048


class Digest:
    """A log's state, and its keyed facts by kind."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.guard = threading.RLock()
        self._reset()

    def _reset(self) -> None:
        self.stamp: Stamp | None = None
        self.state = State()
        self.facts: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        self.checkpoints: dict[str, tuple[CheckpointWritten, int]] = {}  # with their offsets
        self.damage: Damage | None = None

    def catch_up(self) -> None:
        with LogFile(self.path) as log:
            if log.stamp == self.stamp:
                return
            if self.damage or not (self.stamp and log.only_grew(self.stamp, self.state.head)):
                self._reset()
            self.stamp = None  # so that an interruption leaves nothing half trusted
            for batch in log.batches(self.state.head):
                reducer = Reducer(self.state)
                reducer.advance(batch.records, batch.head)
                self.damage = batch.damage
                self._take_checkpoints(batch)
                for kind, key, patch in reducer.changes:
                    if patch is None:
                        self.facts[kind].pop(key, None)
                    else:
                        self.facts[kind][key] = self.facts[kind].get(key, {}) | patch
            self.stamp = log.stamp

    def _take_checkpoints(self, batch: Checked) -> None:
        for record, offset in zip(batch.records, batch.offsets, strict=True):
            if type(record) is CheckpointWritten:
                self.checkpoints[record.checkpoint_id] = record, offset
            elif type(record) is CheckpointPruned:
                for pruned in record.checkpoint_ids:
                    self.checkpoints.pop(pruned, None)

    def whole(self) -> "Digest":
        """Itself, unless the log is damaged."""
        if self.damage or not self.state.head.seq:
            empty = Damage("empty_log", 1, "the log has no records")
            raise damage_error(self.path, self.damage or empty)
        return self


_guard = threading.RLock()
_recent: OrderedDict[str, Digest] = OrderedDict()


def _forget_after_fork() -> None:
    global _guard
    _guard = threading.RLock()
    _recent.clear()


os.register_at_fork(after_in_child=_forget_after_fork)


def of(path: str) -> Digest:
    """The log's digest as of now. FileNotFoundError if it is gone."""
    with _guard:
        digest = _recent[path] = _recent.get(path) or Digest(path)
        _recent.move_to_end(path)
        if len(_recent) > _KEPT:
            _recent.popitem(last=False)
    with digest.guard:
        digest.catch_up()
    return digest


def forget(path: str) -> None:
    with _guard:
        _recent.pop(path, None)
