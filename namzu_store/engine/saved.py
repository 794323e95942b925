"""Reads a log's data records, in which frameworks keep their state, from the newest back.

They ask for much the same ones at every step, so the last few are remembered. A line that is
reached along the chain vouches for all before it, and those need not be read again.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from namzu_store.engine.reading import SessionLog
from namzu_store.errors import DamagedDataError
from namzu_store.format import facts
from namzu_store.format.chain import Head
from namzu_store.format.records import Audit
from namzu_store.log import spills
from namzu_store.log.reader import LogFile
from namzu_store.log.scan import Stamp
from namzu_store.model import DataEntry
from namzu_store.recent import Recent

_ACTION = f"{facts.ACTION_PREFIX}data"
_REMEMBERED_OF_A_LOG = 256 << 10


class _Line(NamedTuple):
    """It stays text, so that each caller gets values of its own."""

    head: Head
    ts: str
    name: object
    reason: str | None


class _End(NamedTuple):
    stamp: Stamp
    lines: list[_Line]
    """Newest first."""


_Found = Iterator[tuple[_Line, facts.Fact | None]]
"""Each with its data, if that was just decoded."""

_ends = Recent[str, _End](4 << 20)


def data(session: SessionLog, name: str) -> Iterator[DataEntry]:
    with session.opened() as log:
        path, known = log.path, _known(log)
        taken: list[_Line] = []
        size, has_read = 0, False
        try:
            for line, fact in _newest_first(log, known):
                if size + line.head.length <= _REMEMBERED_OF_A_LOG:
                    taken.append(line)
                    has_read |= fact is not None
                size += line.head.length
                if line.name == name:
                    fact = fact or facts.decode(_ACTION, line.reason) or {}
                    yield DataEntry(line.head.seq, line.ts, value_of(path, line.head.seq, fact))
        finally:
            if has_read:
                _remember(log, taken, known)


def value_of(log: str, seq: int, data: facts.Fact) -> Any:
    spill = spills.reference_in(data, "spill")
    return spills.read_json(log, seq, spill) if spill else data.get("value")


def _known(log: LogFile) -> _End | None:
    """A log that changed and did not grow is read again, so that its damage is reported."""
    end = _ends.get(log.path)
    return end if end and (log.stamp == end.stamp or log.stamp.size > end.stamp.size) else None


def _newest_first(log: LogFile, known: _End | None) -> _Found:
    newest = known.lines[0].head if known else None
    if not (newest and newest.end == log.stamp.size and log.holds(newest)):
        for line, fact in _read(log):
            if line.head == newest:
                break
            yield line, fact
        else:
            return
    assert known
    for line in known.lines:
        yield line, None
    earlier = _read(log, line.head.end)
    if next(earlier, (None,))[0] != line:
        raise log.first_damage()
    yield from earlier


def _read(log: LogFile, before: int | None = None) -> _Found:
    for record, head in log.backwards(_ACTION.encode(), before):
        if type(record) is Audit and record.action == _ACTION:
            if record.fact is None:
                raise DamagedDataError(f"{log.path}, line {record.seq}: bad data", path=log.path)
            yield _Line(head, record.ts, record.fact.get("name"), record.reason), record.fact


def _remember(log: LogFile, lines: list[_Line], known: _End | None) -> None:
    """With what was known and lies behind these, since the next caller may want more."""
    earlier = iter(known.lines if known else ())
    if lines[-1] in earlier:
        lines += earlier
    size = sum(line.head.length for line in lines)
    while size > _REMEMBERED_OF_A_LOG:
        size -= lines.pop().head.length
    _ends.put(log.path, _End(log.stamp, lines), size)
