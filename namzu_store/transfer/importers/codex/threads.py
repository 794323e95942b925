"""Reads a thread's rollouts in order, or only what was added to the last one.

A revert, a fork or a long thread goes on in a new rollout, whose `history_base` says where in
an earlier one. What lies beyond that place stays in the transcript, but leaves the context.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from copy import copy

import msgspec
from msgspec import Struct

from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.codex import folders, rollouts
from namzu_store.transfer.importers.codex.history import Entry, History
from namzu_store.transfer.importers.codex.reader import Reader, State, needs_history
from namzu_store.transfer.importers.codex.rollouts import Base, Line, Rollout
from namzu_store.transfer.importers.codex.usage import Counters
from namzu_store.transfer.importers.events import Bookmark, Event, Title
from namzu_store.transfer.importers.turn_models import with_models

_LONGEST_TAIL = 32 << 20  # it is held in memory until it is known not to need the history
_REMEMBERED_LINES = 64  # only lines of one millisecond can be the same

_Snapshots = dict[Base, tuple[list[Entry], Counters]]


class _Saved(Struct, array_like=True):
    """`earlier` is a digest of the rollouts before the one that `position` is in."""

    earlier: int
    position: files.Position
    state: State


class Thread:
    """`own` are its rollouts, the oldest first."""

    def __init__(self, own: list[Rollout], hint: folders.Hint, problems: list[Problem]) -> None:
        self._own, self._hint, self._problems = own, hint, problems

    def events(self) -> Iterator[Event]:
        return with_models(self._from_start())

    def resume(self, bookmark: bytes) -> Iterable[Event] | None:
        try:
            saved = msgspec.msgpack.decode(bookmark, type=_Saved)
        except ValueError:  # another release wrote it
            return None
        path, since = self._own[-1].path, saved.position
        if saved.earlier != self._earlier() or not files.only_grew(path, since):
            return None
        if os.path.getsize(path) - since.offset > _LONGEST_TAIL:
            return None
        problems: list[Problem] = []
        tail = list(rollouts.lines(path, problems, since))
        if any(map(needs_history, tail)):
            return None
        self._problems += problems
        reader = self._reader(saved.state, History(may_revert=False))
        events = [event for line in tail for event in reader.take(line)]
        end = tail[-1].end if tail else (since.offset, since.line)
        return with_models(iter([*events, *self._closing(reader, end)]))

    def _reader(self, state: State, history: History) -> Reader:
        first = self._own[0]
        return Reader(first, self._hint.paths.get(first.original or ""), state, history)

    def _from_start(self) -> Iterator[Event]:
        first, chain = self._own[0], self._with_bases()
        bases = {rollout.base for rollout in chain if rollout.base}
        reader = self._reader(State(first.at), History(may_revert=len(self._own) > 1))
        reader.state.counters.is_steady = not (first.original or first.spawner or first.base)
        snapshots: _Snapshots = {}
        line: Line | None = None
        for rollout in chain:
            if rollout is not chain[0]:
                yield from _go_back(reader, rollout, snapshots)
            is_foreign, line = rollout.thread != first.thread, None
            ahead = {base for base in bases if base.rollout == rollout.id}
            for line in rollouts.lines(rollout.path, [] if is_foreign else self._problems):
                if ahead and (reached := {base for base in ahead if base.excludes(line)}):
                    _take_snapshots(reader, reached, snapshots)
                    ahead -= reached
                if is_foreign and not ahead:
                    break
                yield from reader.take(line, is_foreign=is_foreign)
            _take_snapshots(reader, ahead, snapshots)
        # With no times, a line may be the same as any earlier one, which a bookmark cannot tell.
        yield from self._closing(reader, line.end if line and line.timestamp else None)

    def _with_bases(self) -> list[Rollout]:
        """The own rollouts, after those of other threads that they go on from."""
        chain, seen = list(self._own), {rollout.id for rollout in self._own}
        pending = list(self._own)
        while pending:
            rollout = pending.pop(0)
            if rollout.base is None or (wanted := rollout.base.rollout) in seen:
                continue
            seen.add(wanted)
            found = None
            with files.unless_unreadable():
                path = self._hint.paths.get(wanted)
                found = rollouts.describe(path, []) if path else None
            if found:
                chain.insert(0, found)
                pending.insert(0, found)
            else:
                why = f"it goes on from rollout {wanted}, which is missing or cannot be read"
                files.report(self._problems, rollout.path, None, why)
        return chain

    def _closing(self, reader: Reader, end: tuple[int, int] | None) -> Iterator[Event]:
        state, path = reader.state, self._own[-1].path
        if end and not folders.is_compressed(path):
            state.repeats = dict(list(state.repeats.items())[-_REMEMBERED_LINES:])
            saved = _Saved(self._earlier(), files.position(path, end), state)
            yield Bookmark(msgspec.msgpack.encode(saved))
        if state.ending:
            yield state.ending
        yield from reader.history.context()
        yield Title(self._hint.name or state.title)

    def _earlier(self) -> int:
        signatures = [files.signature_of(rollout.path) for rollout in self._own[:-1]]
        return zlib.crc32(repr((signatures, sorted(self._hint.paths))).encode())


def _take_snapshots(reader: Reader, bases: set[Base], snapshots: _Snapshots) -> None:
    for base in bases:
        snapshots[base] = list(reader.history.entries), copy(reader.state.counters)


def _go_back(reader: Reader, rollout: Rollout, snapshots: _Snapshots) -> Iterator[Event]:
    """To where a rollout begins: with no base, that is before the first turn."""
    if rollout.base is None:
        entries, counters = list[Entry](), Counters()
    else:
        unknown = reader.history.entries, Counters(is_steady=False)
        entries, counters = snapshots.get(rollout.base, unknown)
    reader.state.counters = copy(counters)
    yield from reader.history.revert(entries, f"{reader.thread}/{rollout.id}", rollout.at)
