"""Chains a log's records anew, and renews what holds their hashes.

New versions of files wait under private names until `operations/rewrite.py` swaps them in.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Any

from namzu_store import values
from namzu_store.format import chain, ids
from namzu_store.format.chain import START, Damage, Draft, Head
from namzu_store.format.records import CheckpointWritten, Record, SessionStarted
from namzu_store.log import disk, layout
from namzu_store.log.reader import LogFile, damage_error, unmangled

Fields = dict[str, Any]
_LINE_START = b'{"v":1,'


class Successors:
    """The files that have a new version waiting. A dry run writes none."""

    def __init__(self, *, dry_run: bool = False) -> None:
        self.paths: list[str] = []
        self._dry_run = dry_run

    def add(self, path: str, chunks: Iterable[bytes]) -> None:
        if self._dry_run:
            for _ in chunks:
                pass
            return
        successor = layout.successor(path)
        self.paths.append(path)
        disk.make_folders(os.path.dirname(successor))
        disk.remove(successor)
        with open(disk.create(successor), "wb", buffering=0) as file:
            for chunk in chunks:
                disk.write(file.fileno(), chunk)
            disk.sync(file.fileno())
        disk.sync_folder(os.path.dirname(successor))

    def discard(self) -> None:
        for path in self.paths:
            disk.discard(layout.successor(path))


class Edit:
    """What is changed on the way. This one changes nothing."""

    def line(self, line: bytes, log: str, successors: Successors) -> Fields | None:
        """The record's new fields, if it changes."""
        return None

    def checkpoint(self, path: str, document: Fields) -> None:
        """Change a checkpoint's file in place."""

    def other_files(self, log: str, successors: Successors) -> None:
        """Change the session's files that no record vouches for, once its lines are through."""

    def last_record(self) -> Draft | None:
        """One to add at the end."""
        return None


class Rechainer:
    """Takes every readable record. Lines that still fit keep their exact bytes.

    `new_start` gives the first record of a log that has lost its own.
    """

    def __init__(
        self,
        log: LogFile,
        session_id: str,
        successors: Successors,
        edit: Edit,
        new_start: Callable[[], Draft] | None = None,
    ) -> None:
        self._log, self._session_id, self._new_start = log, session_id, new_start
        self._successors, self._edit = successors, edit
        self.head = START
        self.unreadable: list[int] = []
        self._old_seqs: list[int] = []
        self._hashes: list[bytes] = []

    def lines(self) -> Iterator[bytes]:
        seen: set[tuple[str, int]] = set()
        ts = ids.now()
        for number, raw in enumerate(self._log.raw_lines(), 1):
            record, line = self._read(raw, number)
            if record is None or (record.id, record.seq) in seen:
                continue
            seen.add((record.id, record.seq))
            if isinstance(record, SessionStarted) and self.head.seq:
                continue
            ts = record.ts
            if not isinstance(record, SessionStarted) and not self.head.seq:
                yield self._started(ts)
            mended = self._rechained(record, line)
            if mended is None or len(mended) > values.MAX_LINE:
                self.unreadable.append(number)
                continue
            yield self._took(mended, record.seq, max(record.gen, self.head.gen))
        if not self.head.seq:
            yield self._started(ts)
        self._edit.other_files(self._log.path, self._successors)
        if last := self._edit.last_record():  # at the time of the one before, so no list changes
            yield self._added(last, ts)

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
        if self._new_start is None:
            raise self._log.first_damage()
        return self._added(self._new_start(), ts)

    def _added(self, draft: Draft, ts: str) -> bytes:
        draft.ts = ts if values.dumps(ts)[1:-1].decode() == ts else None
        gen = self.head.gen or 1
        return self._took(chain.link(draft, self.head, self._session_id, gen)[0], 0, gen)

    def _took(self, line: bytes, old_seq: int, gen: int) -> bytes:
        self._hashes.append(digest := sha256(line).digest())
        self.head = Head(self.head.seq + 1, self.head.end, len(line), digest.hex(), gen)
        self._old_seqs.append(max(old_seq, self._old_seqs[-1]) if self._old_seqs else old_seq)
        return line

    def _rechained(self, record: Record, line: bytes) -> bytes | None:
        head, fields = self.head, self._edit.line(line, self._log.path, self._successors)
        renewed = self._renewed(record) if isinstance(record, CheckpointWritten) else {}
        if not (
            fields or renewed or chain.check([line], head, self._session_id, scrub=False).damage
        ):
            return line
        try:
            fields = (fields or values.loads(line)) | renewed
        except ValueError:
            return None
        pointer = {"seq": head.seq, "offset": head.offset, "length": head.length}
        fields["prev"] = pointer | {"sha256": head.sha256} if head.seq else None
        fields.update(sessionId=self._session_id, seq=head.seq + 1, gen=max(record.gen, head.gen))
        fields.pop("prevText", None)
        span = fields.get("replacesSeqRange")
        if isinstance(span, list) and all(type(seq) is int for seq in span):
            fields["replacesSeqRange"] = [self._new_seq(seq) for seq in span]
        return values.dumps(fields) + b"\n"

    def _new_seq(self, old: int) -> int:
        """Compactions and checkpoints name lines by number, and the numbers may have moved."""
        return max(1, bisect_right(self._old_seqs, old))

    def _renewed(self, record: CheckpointWritten) -> Fields:
        """The fields that change. A checkpoint that was damaged stays so."""
        seq = self._new_seq(record.through_seq)
        through: Fields = {"throughSeq": seq, "throughSha256": self._hashes[seq - 1].hex()}
        has_moved = (record.through_seq, record.through_sha256) != tuple(through.values())
        with disk.unless_unreadable():
            name = (
                layout.checkpoint_in_folder(record.checkpoint_id)
                if ids.is_uuid(record.checkpoint_id)
                else ""
            )
            path = f"{layout.session_folder(self._log.path)}/{name}"
            data = disk.read(path, values.MAX_BODY + 1)
            if sha256(data).hexdigest() == record.doc_sha256 and (document := _object(data)):
                before = values.dumps(document)
                self._edit.checkpoint(path, document)
                if (data := values.dumps(document | through)) != before:
                    through["docSha256"] = sha256(data).hexdigest()
        if "docSha256" in through:
            self._successors.add(path, [data])
        return through if has_moved or "docSha256" in through else {}


def _object(data: bytes) -> Fields | None:
    try:
        found = values.loads(data)
    except ValueError:
        return None
    return found if isinstance(found, dict) else None
