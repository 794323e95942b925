"""Reads a log's data records, in which frameworks keep their state, from the newest back.

They ask for much the same ones at every step, so the last few are remembered with their bytes.
To compare those is far faster than to hash and parse them again.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from namzu_store.engine.reading import SessionLog
from namzu_store.errors import DamagedDataError
from namzu_store.format import facts
from namzu_store.format.chain import Head
from namzu_store.format.records import Audit
from namzu_store.log import spills
from namzu_store.log.reader import LogFile
from namzu_store.model import DataEntry
from namzu_store.recent import Recent

_ACTION = f"{facts.ACTION_PREFIX}data"
_REMEMBERED_OF_A_LOG = 256 << 10


class _Line(Struct, frozen=True, gc=False):
    """It stays text, so that each caller gets values of its own."""

    head: Head
    ts: str
    name: object
    reason: str | None
    checked: bytes = b""
    """The log from here to the next such line, or to its end."""


_Found = Iterator[tuple[_Line, facts.Fact | None]]
"""Each with its data, if that was just decoded."""

_ends = Recent[str, list[_Line]](8 << 20)


def data(session: SessionLog, name: str) -> Iterator[DataEntry]:
    with session.opened() as log:
        path, known = log.path, _ends.get(log.path) or []
        taken, near = list[_Line](), log.stamp.size - _REMEMBERED_OF_A_LOG
        try:
            for line, fact in _newest_first(log, known):
                if line.head.offset >= near:
                    taken.append(line)
                if line.name == name:
                    fact = fact or facts.decode(_ACTION, line.reason) or {}
                    yield DataEntry(line.head.seq, line.ts, value_of(path, line.head.seq, fact))
        finally:
            if not all(line.checked for line in taken):
                with suppress(OSError):  # the caller has its answer, and may be gone
                    _remember(log, taken, known)


def value_of(log: str, seq: int, data: facts.Fact) -> Any:
    spill = spills.reference_in(data, "spill")
    return spills.read_json(log, seq, spill) if spill else data.get("value")


def _newest_first(log: LogFile, known: list[_Line]) -> _Found:
    last, rest = None, iter(known)
    if not known or known[0].head.offset + len(known[0].checked) != log.stamp.size:
        newest = next(rest).head if known else None
        for last, fact in _read(log):
            yield last, fact
            if last.head == newest:
                break
        else:
            return
    for line in rest:
        if log.bytes_at(line.head.offset, len(line.checked)) != line.checked:
            break
        yield (last := line), None
    earlier = _read(log, last.head.end if last else None)
    if last:
        next(earlier, None)  # that line again, so that the one before is checked against it
    yield from earlier


def _read(log: LogFile, before: int | None = None) -> _Found:
    for record, head in log.backwards(_ACTION.encode(), before):
        if type(record) is Audit and record.action == _ACTION:
            if record.fact is None:
                raise DamagedDataError(f"{log.path}, line {record.seq}: bad data", path=log.path)
            yield _Line(head, record.ts, record.fact.get("name"), record.reason), record.fact


def _remember(log: LogFile, taken: list[_Line], known: list[_Line]) -> None:
    """With what was known and lies behind these, since the next caller may want more."""
    lines, end = [], log.stamp.size
    for line in taken:
        start = line.head.offset
        lines.append(
            line if line.checked else replace(line, checked=log.bytes_at(start, end - start))
        )
        end = start
    earlier = iter(known)
    if any(line.head == taken[-1].head for line in earlier):
        lines += earlier
    while log.stamp.size - lines[-1].head.offset > _REMEMBERED_OF_A_LOG:
        lines.pop()
    if log.is_as_opened():  # or else these may not be the bytes that were checked
        _ends.put(log.path, lines, 2 * (log.stamp.size - lines[-1].head.offset))
