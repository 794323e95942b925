"""Mends a damaged log. The original is kept aside, so no byte is destroyed."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from namzu_store import values
from namzu_store.format import chain, ids
from namzu_store.format.chain import START, Damage, Draft, Head
from namzu_store.format.records import Record, SessionStarted
from namzu_store.log import disk, layout
from namzu_store.log.reader import LogFile, damage_error, unmangled

_LINE_START = b'{"v":1,'


def diagnose(log: LogFile) -> Damage | None:
    head = START
    for batch in log.batches():
        if batch.damage:
            return batch.damage
        head = batch.head
    if head.end < log.stamp.size:
        return Damage("torn_tail", head.seq + 1, "the last line was not finished")
    return None if head.seq else Damage("empty_log", 1, "the log has no records")


class Rechainer:
    """Chains every readable record anew. Lines that still fit keep their exact bytes."""

    def __init__(self, log: LogFile, session_id: str, new_start: Callable[[], Draft]) -> None:
        self._log, self._session_id, self._new_start = log, session_id, new_start
        self.head = START
        self.unreadable: list[int] = []
        self._old_seqs: list[int] = []

    def lines(self) -> Iterator[bytes]:
        seen: set[tuple[str, int]] = set()
        for number, raw in enumerate(self._log.raw_lines(), 1):
            record, line = self._read(raw, number)
            if record is None or (record.id, record.seq) in seen:
                continue
            seen.add((record.id, record.seq))
            if isinstance(record, SessionStarted) and self.head.seq:
                continue
            if not isinstance(record, SessionStarted) and not self.head.seq:
                yield self._started(record.ts)
            mended = self._rechained(record, line)
            if mended is None or len(mended) > values.MAX_LINE:
                self.unreadable.append(number)
                continue
            yield self._took(mended, record.seq, max(record.gen, self.head.gen))
        if not self.head.seq:
            yield self._started(ids.now())

    def _read(self, raw: bytes, number: int) -> tuple[Record | None, bytes]:
        line = unmangled(raw)
        record = chain.parse(line, number)
        if not isinstance(record, Damage):
            return record, line
        if record.versions:
            raise damage_error(self._log.path, record)
        if line.strip():
            self.unreadable.append(number)
        # A half-written line has no newline, so the next record shares its line.
        line = line[max(0, line.rfind(_LINE_START)) :]
        record = chain.parse(line, number)
        return (None if isinstance(record, Damage) else record), line

    def _started(self, ts: str) -> bytes:
        draft = self._new_start()
        draft.ts = ts if values.dumps(ts)[1:-1].decode() == ts else None
        return self._took(chain.link(draft, START, self._session_id, 1)[0], 0, 1)

    def _took(self, line: bytes, old_seq: int, gen: int) -> bytes:
        self.head = Head(self.head.seq + 1, self.head.end, len(line), sha256(line).hexdigest(), gen)
        self._old_seqs.append(max(old_seq, self._old_seqs[-1]) if self._old_seqs else old_seq)
        return line

    def _rechained(self, record: Record, line: bytes) -> bytes | None:
        head = self.head
        if not chain.check([line], head, self._session_id, scrub=False).damage:
            return line
        try:
            fields = values.loads(line)
        except ValueError:
            return None
        pointer = {"seq": head.seq, "offset": head.offset, "length": head.length}
        fields["prev"] = pointer | {"sha256": head.sha256} if head.seq else None
        fields.update(sessionId=self._session_id, seq=head.seq + 1, gen=max(record.gen, head.gen))
        fields.pop("prevText", None)
        self._renumber(fields)
        return values.dumps(fields) + b"\n"

    def _renumber(self, fields: dict[str, Any]) -> None:
        """A compaction names lines by number, and the numbers may have moved."""
        span = fields.get("replacesSeqRange")
        if isinstance(span, list) and all(type(seq) is int for seq in span):
            fields["replacesSeqRange"] = [max(1, bisect_right(self._old_seqs, n)) for n in span]


def rewrite(path: str, rechainer: Rechainer) -> str:
    """Keep the original, then put the mended log in its place. Returns where it is kept."""
    aside = layout.kept_aside(path, "damaged", ids.new_id())
    disk.make_folders(os.path.dirname(aside), levels=2)
    with disk.staged(path, rechainer.lines()) as mended:
        disk.link(path, aside)
        disk.move(mended, path)
    return aside
