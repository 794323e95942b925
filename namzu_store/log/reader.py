"""Reads a log of any size: forwards along its chain, backwards from its end, or past a break."""

import os
from collections.abc import Iterator
from hashlib import sha256
from io import BytesIO, FileIO
from itertools import cycle, pairwise
from typing import Any, Self

from namzu_store import values
from namzu_store.errors import DamagedDataError, NamzuError, NewerFormatError
from namzu_store.format import chain
from namzu_store.format.chain import START, Checked, Damage, Head
from namzu_store.format.records import Audit, Record, SessionStarted
from namzu_store.log import disk, layout
from namzu_store.log.scan import Stamp
from namzu_store.recent import Recent

_CHUNK = 1 << 20
_FIRST_LOOK = 8192
_PROBE = 2048
_CREATED_WITH = 4

# The bytes of short logs that were found chained. To compare them is far faster than to hash them.
_chained = Recent[str, bytes](8 << 20)


def damage_error(path: str, damage: Damage) -> NamzuError:
    message = f"{path}, line {damage.seq}: {damage.detail}"
    if damage.versions:
        found, supported = damage.versions
        return NewerFormatError(message, found=found, supported=supported)
    # A project's own log goes by the project's slug, which starts with a dash.
    name = layout.session_id_of(path) or layout.annotated_id(path) or f"-- {path.split('/')[-3]}"
    message += f"; `namzu-index repair {name}` mends it"
    return DamagedDataError(message, path=path, seq=damage.seq)


class LogFile:
    """An open log. With `scrub`, lone surrogates in its text are read as U+FFFD."""

    def __init__(self, path: str, *, scrub: bool = False) -> None:
        self.path = path
        self.session_id = layout.session_id_of(path)
        self._scrub = scrub
        self._file = FileIO(path, opener=disk.without_waiting)
        self._fd = self._file.fileno()
        self.stamp = Stamp.of(os.fstat(self._fd))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def bytes_at(self, offset: int, length: int) -> bytes:
        return os.pread(self._fd, length, offset)

    def is_as_opened(self) -> bool:
        return Stamp.of(os.fstat(self._fd)) == self.stamp

    def holds(self, head: Head) -> bool:
        """Whether a line that was once read is still in its place."""
        line = self.bytes_at(head.offset, head.length)
        return sha256(line).hexdigest() == head.sha256

    def only_grew(self, earlier: Stamp, head: Head) -> bool:
        grew = self.stamp.inode == earlier.inode and self.stamp.size > earlier.size
        return grew and self.holds(head)

    def still_chained(self, head: Head) -> bool:
        """Whether each line up to `head` is named by the next: a check with no parsing."""
        data, known = self.bytes_at(0, head.end), _chained.get(self.path) or b""
        if known.startswith(data):
            return True
        start = known.rfind(b"\n", 0, -1) + 1 if data.startswith(known) else 0
        lines = BytesIO(data[start:]).readlines()
        if is_chained := all(sha256(a).hexdigest().encode() in b for a, b in pairwise(lines)):
            _chained.put(self.path, data, len(data))
        return is_chained

    def batches(self, head: Head = START, until: int | None = None) -> Iterator[Checked]:
        """Checked records after `head`. The last batch has the damage, if there is any.

        With `until`, the end of a line, they start small: the caller may want only a few.
        """
        size, chunk = (self.stamp.size, _CHUNK) if until is None else (until, _FIRST_LOOK)
        while head.end < size:
            # Always from a line's start: a torn tail may be cut and written over meanwhile.
            data = self.bytes_at(head.end, min(chunk, size - head.end))
            if b"\n" not in data:
                data = self.line_at(head.end) or self.bytes_at(head.end, values.MAX_LINE + 1)
            lines = BytesIO(data).readlines()
            if lines and not lines[-1].endswith(b"\n"):
                lines.pop()
            if not lines:
                if len(data) > values.MAX_LINE and not self._only_nul(head.end + values.MAX_LINE):
                    yield Checked([], [], head, chain.too_long(head.seq + 1))
                return
            batch = chain.check(lines, head, self.session_id, scrub=self._scrub)
            yield batch
            if batch.damage:
                return
            head, chunk = batch.head, min(chunk + chunk // 2, _CHUNK)

    def seek(self, seq: int, last: Head) -> Head:
        """The line with a number, among the intact lines that end with `last`.

        It guesses by the lines' mean length, and halves the range in turn, in case that misleads.
        """
        if seq <= 0 or seq == last.seq:
            return last if seq > 0 else START
        low, high = 0, last.offset  # it starts at `low` or later, and before `high`
        low_seq, high_seq, halve = 1, last.seq, cycle((False, False, True))
        while low < high:
            part, whole = (1, 2) if next(halve) else (seq - low_seq, high_seq - low_seq)
            guess = low + (high - low) * part // whole
            offset = guess if guess == low else guess - 1 + len(self.line_at(guess - 1, _PROBE))
            if offset >= high:
                high = guess
                continue
            line = self.line_at(offset, _PROBE)
            record = chain.parse(line)
            if isinstance(record, Damage):
                break
            if record.seq == seq:
                return Head(seq, offset, len(line), sha256(line).hexdigest(), record.gen)
            if record.seq < seq:
                low, low_seq = offset + len(line), record.seq + 1
            else:
                high, high_seq = guess, record.seq
        raise self.first_damage()

    def _only_nul(self, offset: int) -> bool:
        starts = range(offset, self.stamp.size, _CHUNK)
        return not any(self.bytes_at(start, _CHUNK).strip(b"\0") for start in starts)

    def records(self, *, intact: bool = False) -> Iterator[Record]:
        """Every record. Damage raises, or with `intact` ends them."""
        for batch in self.batches():
            yield from batch.records
            if batch.damage and not intact:
                raise damage_error(self.path, batch.damage)

    def line_at(self, offset: int, size: int = _FIRST_LOOK) -> bytes:
        while True:
            data = self.bytes_at(offset, size)
            if (end := data.find(b"\n")) >= 0 or len(data) < size or size > values.MAX_LINE:
                return data[: end + 1]
            size *= 8

    def record_at(self, offset: int) -> Record | None:
        record = chain.parse(self.line_at(offset), scrub=self._scrub)
        return None if isinstance(record, Damage) else record

    def fields_at(self, offset: int) -> dict[str, Any]:
        """All of a line, also what its record has no use for."""
        try:
            return dict(values.loads(self.line_at(offset)))
        except ValueError as error:
            raise DamagedDataError(f"{self.path}, byte {offset}: {error}", path=self.path) from None

    def start(self) -> SessionStarted | None:
        return start_in(self.line_at(0))

    def first_facts(self) -> Iterator[dict[str, Any]]:
        """Our own records among the few lines that a log is created with."""
        offset = 0
        for _ in range(_CREATED_WITH):
            line = self.line_at(offset)
            record, offset = chain.parse(line), offset + len(line)
            if isinstance(record, Audit) and record.fact:
                yield record.fact

    def _line_start(self, end: int) -> int:
        """The offset after the last newline before `end`."""
        size = _FIRST_LOOK
        while end > 0:
            start = max(0, end - size)
            if (found := self.bytes_at(start, end - start).rfind(b"\n")) >= 0:
                return start + found + 1
            end, size = start, _CHUNK
        return 0

    def _lines_backwards(self, before: int | None) -> Iterator[tuple[bytes, int]]:
        end, size = self._line_start(self.stamp.size if before is None else before), _FIRST_LOOK
        while end:
            start = max(0, end - size)
            lines = BytesIO(self.bytes_at(start, end - start)).readlines()[bool(start) :]
            if not lines and (not start or size > values.MAX_LINE):
                raise self.first_damage()
            for line in reversed(lines):
                end -= len(line)
                yield line, end
            size = min(size * 4, _CHUNK) if lines else size * 4

    def backwards(
        self, holding: bytes = b"", before: int | None = None
    ) -> Iterator[tuple[Record, Head]]:
        """Records back from the end or an offset, each line checked against the one after it.

        Lines that are not `holding` these bytes are checked too, but not parsed.
        """
        later = None
        for line, offset in self._lines_backwards(before):
            digest = sha256(line).hexdigest()
            if later and digest.encode() not in later:
                raise self.first_damage()
            later = line
            if holding in line or not offset:
                record = chain.parse(line, scrub=self._scrub)
                if isinstance(record, Damage) or (record.prev is None) != (offset == 0):
                    raise self.first_damage()
                yield record, Head(record.seq, offset, len(line), digest, record.gen)

    def first_damage(self) -> NamzuError:
        found = next((batch.damage for batch in self.batches() if batch.damage), None)
        return damage_error(self.path, found or Damage("broken_chain", 0, "it changed while read"))

    def raw_lines(self, offset: int = 0) -> Iterator[bytes]:
        """Every line, whole or not. Of one that is too long, only the start."""
        with open(self._fd, "rb", closefd=False) as file:
            file.seek(offset)
            while line := file.readline(values.MAX_LINE + len(chain.BOM) + 2):
                yield line
                while line and not line.endswith(b"\n"):
                    line = file.readline(_CHUNK)

    def salvage(self, offset: int) -> Iterator[tuple[Record | None, int, int]]:
        """Each line from an offset, unchained: its record if it has one, its start and its end."""
        while offset < self.stamp.size:
            line = self._line_or_rest(offset)
            end = offset + len(line)
            record = self._salvaged(line)
            if not line.endswith(b"\n") and len(line) > values.MAX_LINE:
                while line and not line.endswith(b"\n"):
                    end += len(line := self._line_or_rest(end))
            if not (record or line.endswith(b"\n")):
                return  # it may still be being written
            yield record, offset, end
            offset = end

    def salvaged_at(self, offset: int) -> Record | None:
        return self._salvaged(self._line_or_rest(offset))

    def _line_or_rest(self, offset: int) -> bytes:
        return self.line_at(offset) or self.bytes_at(offset, values.MAX_LINE + _FIRST_LOOK)

    def _salvaged(self, line: bytes) -> Record | None:
        record = chain.parse(unmangled(line), scrub=self._scrub)
        return None if isinstance(record, Damage) else record


def start_in(first_line: bytes) -> SessionStarted | None:
    record = chain.parse(unmangled(first_line))
    return record if isinstance(record, SessionStarted) else None


def unmangled(line: bytes) -> bytes:
    """A line without what editors and power cuts put around it."""
    line = line[line.rfind(b"\0", 0, len(line.rstrip(b"\0\r\n"))) + 1 :]
    return line.removeprefix(chain.BOM).rstrip(b"\0\r\n") + b"\n"
