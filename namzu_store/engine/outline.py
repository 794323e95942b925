"""Finds lines anywhere in a log: by their number, or by what they mention."""

import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from namzu_store.engine import following
from namzu_store.format import records as r
from namzu_store.format.chain import START, Damage, Head
from namzu_store.index import mentions
from namzu_store.log.reader import LogFile, damage_error

END = sys.maxsize
_REMEMBERED = 64


class Line(NamedTuple):
    seq: int
    offset: int
    record: r.Record | Damage

    @property
    def is_damage(self) -> bool:
        return isinstance(self.record, Damage)


class RewrittenError(Exception):
    """The log is no longer what the outline was made from."""


class Outline:
    """The index answers for the lines up to `indexed`. The rest are read once, and noted here.

    Past damage the records' own numbers may repeat or jump, so there the lines are counted.
    """

    def __init__(self, log: LogFile, indexed: Head = START) -> None:
        self.log, self.indexed = log, indexed
        self.stored: mentions.Stored | None = None
        self.last_seq = indexed.seq
        self._intact, self._end = indexed, indexed.end
        self._last_id: str | None = None
        self._damage: Damage | None = None
        self._salvaged: list[tuple[int, int]] = []  # (seq, offset)
        self._noted: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
        self._records: dict[int, r.Record] = {}

    def holds_for(self, log: LogFile) -> bool:
        return log.stamp.size >= self._end and (not self._intact.seq or log.holds(self._intact))

    def require_same_numbers(self, log: LogFile) -> None:
        """For a log that it no longer `holds_for`, so that a reader can go on in a new outline."""
        if self._damage:
            raise following.rewritten(log.path)
        following.found_again(log, self._intact.seq, self._last_id)

    def catch_up(self, log: LogFile) -> None:
        """Take in the rest of a log that the outline `holds_for`."""
        self.log = log
        if self._damage is None:
            for batch in log.batches(self._intact):
                self._note(list(zip(batch.records, batch.offsets, strict=True)))
                self._intact, self._damage = batch.head, batch.damage
            self.last_seq, self._end = self._intact.seq, self._intact.end
            self._last_id = following.id_at(log, self._intact)
        if self._damage:
            for record, offset, end in log.salvage(self._end):
                self.last_seq, self._end = self.last_seq + 1, end
                if record:
                    # What follows a newer format is not shown, but a replacement there counts.
                    self._note([(record, offset)])
                    if not self._damage.versions:
                        self._salvaged.append((self.last_seq, offset))

    def _note(self, lines: list[tuple[r.Record, int]]) -> None:
        found = mentions.of_messages(lines) + mentions.of_calls_and_turns(self.log.path, lines, {})
        for kind, key, offset in found:
            self._noted[kind].setdefault(key, []).append(offset)

    def earlier(self, kind: int, key: str, offset: int = END) -> int | None:
        """The offset of the last such mention before an offset."""
        noted = self._noted[kind].get(key, ())
        if at := bisect_left(noted, offset):
            return noted[at - 1]
        high = min(offset, self.indexed.end)
        return self.stored.nearest(kind, key, -1, high, last=True) if self.stored else None

    def later(self, kind: int, key: str, offset: int = -1) -> int | None:
        """The offset of the first such mention after an offset."""
        if self.stored and (
            found := self.stored.nearest(kind, key, offset, self.indexed.end, last=False)
        ):
            return found
        noted = self._noted[kind].get(key, ())
        at = bisect_right(noted, offset)
        return noted[at] if at < len(noted) else None

    def record_at(self, offset: int) -> r.Record:
        record = self._records.get(offset) or self.log.salvaged_at(offset)
        if record is None:
            raise RewrittenError
        return self._remember(offset, record)

    def _remember(self, offset: int, record: r.Record) -> r.Record:
        self._records[offset] = record
        if len(self._records) > _REMEMBERED:
            del self._records[next(iter(self._records))]
        return record

    def line_at(self, offset: int) -> Line:
        record = self.record_at(offset)
        at = bisect_left(self._salvaged, offset, key=lambda line: line[1])
        is_salvaged = at < len(self._salvaged) and self._salvaged[at][1] == offset
        return Line(self._salvaged[at][0] if is_salvaged else record.seq, offset, record)

    def _damaged_line(self) -> list[Line]:
        damage = self._damage
        if not self.log.stamp.size:
            damage = Damage("empty_log", 1, "the log is empty")
        return [Line(damage.seq, self._intact.end, damage)] if damage else []

    def after(self, seq: int) -> Iterator[Line]:
        """The lines after one, in order. A damaged line that can still be read comes twice."""
        intact = self._intact
        if seq < intact.seq:
            for batch in self.log.batches(self.log.seek(seq, intact), until=intact.end):
                for record, offset in zip(batch.records, batch.offsets, strict=True):
                    yield Line(record.seq, offset, self._remember(offset, record))
                if batch.damage:
                    raise damage_error(self.log.path, batch.damage)
        yield from (line for line in self._damaged_line() if line.seq > seq)
        for at in range(bisect_right(self._salvaged, (seq, END)), len(self._salvaged)):
            yield self.line_at(self._salvaged[at][1])

    def before(self, seq: int) -> Iterator[Line]:
        """The lines before one, the nearest first."""
        for at in reversed(range(bisect_left(self._salvaged, (seq, 0)))):
            yield self.line_at(self._salvaged[at][1])
        yield from (line for line in self._damaged_line() if line.seq < seq)
        if seq > 1 and self._intact.seq:
            # From the line itself, so that the one before it is checked against its hash.
            start = self.log.seek(min(seq, self._intact.seq), self._intact)
            for record, head in self.log.backwards(before=start.end):
                if head.seq < seq:
                    yield Line(head.seq, head.offset, record)
