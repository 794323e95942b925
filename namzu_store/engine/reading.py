"""Reads a session's messages and turns back from its log."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from namzu_store import lazy
from namzu_store.engine import contexts
from namzu_store.engine.finder import Finder, Place
from namzu_store.engine.scope import Scope
from namzu_store.errors import DamagedDataError, NotFoundError
from namzu_store.format import fold, sdk
from namzu_store.format import records as r
from namzu_store.log import disk, spills
from namzu_store.log.reader import LogFile
from namzu_store.model import Body, MessageShape

_FOLDED_WHOLE_UP_TO = 256 << 10


class SessionLog(NamedTuple):
    """A log to read. It is followed when its project moves or its parent is archived."""

    finder: Finder
    place: Place

    @classmethod
    def of(cls, scope: Scope, given: str) -> "SessionLog":
        return cls(scope.home.finder, scope.require(given).warm())

    @contextmanager
    def opened(self) -> Iterator[LogFile]:
        with disk.reporting("read", self.place.path), self._open() as log:
            yield log

    def _open(self) -> LogFile:
        place: Place | None = self.place
        while place and not place.cold:
            with suppress(FileNotFoundError):
                return LogFile(place.path)
            place = self.finder.locate(place.id)
        raise NotFoundError(f"{self.place.path} was deleted or archived just now")


def load(log: str, slots: Iterable[fold.Slot], *, intact: bool = False) -> list[Body]:
    """With `intact`, a body that cannot be read gives way to a note that says so."""
    bodies = []
    for slot in slots:
        try:
            bodies += spills.bodies(log, slot.seq, slot.source)
        except DamagedDataError as error:
            if not intact:
                raise
            bodies.append({"role": "system", "content": f"[A message is lost: {error}]"})
    return bodies


def messages(
    session: SessionLog, last: int | None, intact: bool, shape: MessageShape | None = None
) -> list[Body]:
    bodies = _context(session, last, intact)
    if shape is None:
        return sdk.as_given(bodies)
    shaped: list[Body] = lazy.module("namzu_store.dialects.outgoing").shaped(bodies, shape)
    return shaped


def _context(session: SessionLog, last: int | None, intact: bool) -> list[Body]:
    with session.opened() as log:
        path = log.path
        if not intact and log.stamp.size <= _FOLDED_WHOLE_UP_TO:
            return contexts.of(log, last)
        if last is not None and not intact:
            return _window_from_end(log, last)
        slots = fold.fold(log.records(intact=intact))
        if not slots and not intact and log.start() is None:
            raise DamagedDataError(f"{path} has no records", path=path)
        bodies = load(path, slots, intact=intact)
    return bodies if last is None else fold.window(bodies, last)


def _ends_of_fold(log: LogFile, size: int) -> Iterator[tuple[list[fold.Slot], bool]]:
    """Ever longer ends of the fold, each with whether it is the whole."""
    tail: list[r.Record] = []
    latest: r.Compaction | None = None
    missing: set[str] = set()
    reach, wanted = None, max(size, 1)
    for record, _ in log.backwards():
        if isinstance(record, r.Compaction):
            if latest is None:
                latest, missing = record, {*record.kept_message_ids, *record.pinned}
            reach = min(reach or record.seq, record.replaces_seq_range[1] + 1)
        if isinstance(record, r.Message):
            missing.discard(record.message_id)
        if isinstance(record, r.Message | r.MessageReplaced | r.Compaction) or fold.withdraws(
            record
        ):
            tail.append(record)
        if reach is not None and record.seq > reach:
            continue  # what a compaction left out of its range stands after what it kept
        if latest and not missing:
            break
        if len(tail) >= wanted:
            yield [slot for slot in fold.fold(reversed(tail)) if slot.message_id], False
            wanted = 2 * len(tail)
    yield fold.fold(reversed(tail)), True


def whole_fold(log: LogFile) -> list[fold.Slot]:
    """Read back from the end, no further than the last compaction needs."""
    return next(_ends_of_fold(log, sys.maxsize))[0]


def _window(log: LogFile, slots: list[fold.Slot], is_whole: bool, size: int) -> list[Body] | None:
    """None if more of the fold is needed."""
    bodies = load(log.path, slots)
    if is_whole:
        return fold.window(bodies, size)
    start = fold.window_start(bodies, size) if len(bodies) >= size else None
    return None if start is None else bodies[start:]


def _window_from_end(log: LogFile, size: int) -> list[Body]:
    windows = (_window(log, *end, size) for end in _ends_of_fold(log, size))
    return next(window for window in windows if window is not None)


def to_keep(log: LogFile, named: list[str], last: int) -> list[str]:
    """The ids that a compaction keeps: those named, and a safe window of the last ones."""
    is_long = log.stamp.size > _FOLDED_WHOLE_UP_TO
    for end, is_whole in (
        _ends_of_fold(log, last) if is_long else [(fold.fold(log.records()), True)]
    ):
        slots = [slot for slot in end if slot.message_id]
        present = [str(slot.message_id) for slot in slots]
        unknown = set(named).difference(present)
        if (
            not unknown
            and (recent := _window(log, slots, is_whole, last) if last else []) is not None
        ):
            return list(dict.fromkeys(named + present[len(present) - len(recent) :]))
    raise NotFoundError(f"the conversation in {log.path} has no message {unknown.pop()!r}")


def last_bodies(log: LogFile, message_ids: set[str]) -> dict[str, Body]:
    """Of those of the messages that the log has ever had."""
    slots: dict[str, fold.Slot] = {}
    replaced = set()
    for record in log.records():
        if isinstance(record, r.MessageReplaced):
            replaced.add(key := record.target_message_id)
        elif not isinstance(record, r.Message) or (key := record.message_id) in replaced:
            continue
        if key in message_ids:
            slots[key] = fold.Slot(key, record.seq, fold.source_of(record))
    return {key: load(log.path, [slot])[0] for key, slot in slots.items()}


def turn_records(log: LogFile, turn_id: str | None) -> list[r.Record]:
    """A turn's records and later replacements, newest first. With no id, the last turn's."""
    found: list[r.Record] = []
    wanted = turn_id
    for record, _ in log.backwards():
        wanted = wanted or (record.turn_id if type(record) is not r.Audit else None)
        if isinstance(record, r.MessageReplaced) or (wanted and record.turn_id == wanted):
            found.append(record)
            if isinstance(record, r.TurnStarted):
                return found
    if turn_id:
        raise NotFoundError(f"{log.path} has no turn {turn_id!r}")
    return []
