"""Tells which lines of a log are on dead branches."""

from bisect import bisect_left

from namzu_store.engine import reading
from namzu_store.engine.outline import END, Line, Outline
from namzu_store.format import fold
from namzu_store.format import records as r
from namzu_store.index.mentions import MESSAGE, RETREAT
from namzu_store.model import Body


class Branches:
    """Walks the live branch back from the end, only as far as it is asked about.

    Going that way, a branch that the conversation has returned to is live again.
    """

    def __init__(self, outline: Outline) -> None:
        self._outline, self._reached = outline, END
        self._dead: list[tuple[int, int]] = []  # between these offsets, the latest first
        self._withdrawn: set[str | None] = set()

    def is_dead(self, line: Line) -> bool:
        while self._reached > line.offset:
            self._step_back()
        at = bisect_left(self._dead, True, key=lambda span: span[0] < line.offset)
        if at < len(self._dead) and line.offset < self._dead[at][1]:
            return not self._outlives(line, self._dead[at][1])
        if isinstance(line.record, r.Compaction):  # withdrawing a turn leaves its summary
            return False
        return isinstance(line.record, r.Record) and line.record.turn_id in self._withdrawn

    def _outlives(self, line: Line, rewind_at: int) -> bool:
        """Whether it is a summary that the rewind kept, in its own record or the one before."""
        if not isinstance(line.record, r.Compaction):
            return False
        rewind = self._outline.line_at(rewind_at)
        if not isinstance(rewind.record, r.Compaction):
            rewind = next(self._outline.before(rewind.seq))
        summary = self._summary(line)
        return rewind.seq > line.seq and self._summary(rewind)[: len(summary)] == summary

    def _summary(self, line: Line) -> list[Body]:
        source = line.record.summary if isinstance(line.record, r.Compaction) else []
        return reading.load(
            self._outline.log.path, [fold.Slot(None, line.seq, source)], intact=True
        )

    def _step_back(self) -> None:
        at = self._reached = self._outline.earlier(RETREAT, "", self._reached) or 0
        if not at:
            return
        record = self._outline.record_at(at)
        if fold.withdraws(record):
            self._withdrawn |= {record.turn_id} - {None}
        elif (kept := self._last_kept(record)) is not None and kept < at:
            self._dead.append((kept, at))
            self._reached = kept

    def _last_kept(self, rewind: r.Record) -> int | None:
        """The offset of the message that it went back to, or the last before the one that it names.

        0 for the start, and None if unknown.
        """
        if isinstance(rewind, r.Compaction):
            last = rewind.kept_message_ids[-1] if rewind.kept_message_ids else None
            if last is None and rewind.summary:
                return None
        elif isinstance(rewind, r.Audit) and rewind.fact:
            before = rewind.fact.get("before")
            if before and (first_dead := self._outline.later(MESSAGE, str(before))):
                return first_dead - 1
            last = rewind.fact.get("to")
        else:
            return None
        return 0 if last is None else self._outline.later(MESSAGE, str(last))
