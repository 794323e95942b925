"""Tells the lines that a fork or sub-agent copied from its own, wherever they stand.

Copies get new times, but keep their turn's id, which is a version 7 UUID and so holds a time.
Only for lines with no such id is the original opened.
"""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from namzu_store.dialects import foreign, times
from namzu_store.format import ids
from namzu_store.format.spend import Spend
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.codex import rollouts, usage
from namzu_store.transfer.importers.codex.rollouts import Line, Rollout

_COPYING_MILLISECONDS = 1000
_SHORTEST_UNIQUE_ID = 4  # early releases counted each run's turns from 0


class Progress(Struct, array_like=True):
    """What the lines so far mean for the next one."""

    turn: str | None = None
    has_own_message: bool = False
    has_unpaid_answer: bool = False


class _Original(NamedTuple):
    turns: set[str | None]
    items: set[int]
    totals: set[Spend]


def _turn_id(line: Line) -> str | None:
    starts = line.type == "turn_context" or line.kind in ("task_started", "turn_started")
    return foreign.text(line.payload, "turn_id") if starts else None


def _fingerprint(line: Line) -> int:
    return hash(foreign.likeness(line.payload))


@lru_cache(maxsize=8)
def _read_original(path: str, signature: int) -> _Original:
    original = _Original(set(), set(), set())
    for line in rollouts.lines(path, []):
        original.turns.add(_turn_id(line))
        if line.type == "response_item":
            original.items.add(_fingerprint(line))
        elif line.kind == "token_count":
            original.totals.add(usage.total_in(line.payload))
    return original


class Inheritance:
    """For a thread's own rollouts. `original` is the path of the one that it came from."""

    def __init__(self, first: Rollout, original: str | None, progress: Progress) -> None:
        self._first, self._path, self._progress = first, original, progress
        self._is_derived = bool(first.original or first.spawner)
        self._read: _Original | None = None

    def is_copy(self, line: Line) -> bool:
        """Call once for each line, in order."""
        first, progress = self._first, self._progress
        if not self._is_derived:
            return False
        turn = progress.turn = _turn_id(line) or progress.turn
        if line.type == "token_usage_record" and (payer := foreign.text(line.payload, "thread_id")):
            return payer != first.thread
        if turn and ids.is_uuid(turn) and turn[14] == "7":
            return int(turn[:8] + turn[9:13], 16) < times.milliseconds(first.at)
        if first.first_own_ordinal and line.ordinal is not None:
            return line.ordinal < first.first_own_ordinal
        if turn and len(turn) >= _SHORTEST_UNIQUE_ID and (original := self._original()):
            return turn in original.turns
        at = times.when(line.timestamp, first.at)
        if at < first.at:
            return True
        if progress.has_own_message or not first.original:
            return False
        if original := self._original():
            return line.type != "response_item" or _fingerprint(line) in original.items
        waited = times.milliseconds(at) - times.milliseconds(first.written_at)
        return waited < _COPYING_MILLISECONDS

    def note_own_message(self, *, is_answer: bool) -> None:
        self._progress.has_own_message = True
        self._progress.has_unpaid_answer |= is_answer

    def is_replayed_count(self, line: Line) -> bool:
        """A `token_count` may be replayed inside an own turn, where no answer accounts for it."""
        progress = self._progress
        was_answered, progress.has_unpaid_answer = progress.has_unpaid_answer, False
        if was_answered or not self._is_derived:
            return False
        if not progress.has_own_message:
            return True
        original = self._original()
        return original is not None and usage.total_in(line.payload) in original.totals

    def _original(self) -> _Original | None:
        if path := self._path:
            self._path = None
            with files.unless_unreadable():
                self._read = _read_original(path, files.signature_of(path))
        return self._read
