"""The hash chain: checking lines against it, and adding lines to it."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from namzu_store import values
from namzu_store.errors import NewerFormatError
from namzu_store.format import facts, ids
from namzu_store.format.records import (
    Audit,
    Record,
    SessionStarted,
    UnreadableRecord,
    decode_generously,
    decode_known,
)

BOM = b"\xef\xbb\xbf"
MAX_PAYLOAD = values.MAX_LINE - 512  # the rest is room for the envelope
_LONG_LINE = 4096
_ENVELOPE = ("v", "type", "id", "sessionId", "turnId", "seq", "ts", "prev", "prevText", "gen")


class Head(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The last good line of a log. The default is a log with none."""

    seq: int = 0
    offset: int = 0
    length: int = 0
    sha256: str = ""
    gen: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.length


START = Head()


class Damage(NamedTuple):
    """Why reading stopped at line `seq`. Newer data has the version found and the one known."""

    kind: str
    seq: int
    detail: str
    versions: tuple[object, int] | None = None


class Checked(NamedTuple):
    records: list[Record]
    offsets: list[int]
    head: Head
    damage: Damage | None


def too_long(seq: int) -> Damage:
    return Damage("line_too_long", seq, "the line is longer than 4 MiB")


def _newer(seq: int, version: object) -> Damage:
    detail = f"the line has format version {version!r:.20}, and this release reads 1"
    return Damage("newer_format", seq, f"{detail}; upgrade namzu-store", (version, 1))


def parse(line: bytes, seq: int = 0, *, scrub: bool = False) -> Record | Damage:
    """Read one line on its own. With `scrub`, lone surrogates become U+FFFD."""
    if len(line) > _LONG_LINE:
        if len(line) > values.MAX_LINE:
            return too_long(seq)
        if values.too_deep(line):
            return Damage("too_deep", seq, "the line's JSON is nested too deeply")
    record: Record
    try:
        if not line.isascii():
            line.decode()  # msgspec does not check the UTF-8 of the fields that it skips
        record = decode_known(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        try:
            record = decode_generously(line, scrub=scrub)
        except UnreadableRecord as error:
            return _newer(seq, error.version) if error.version != 1 else _unread(line, seq, error)
        except RecursionError:
            return Damage("too_deep", seq, "the line's JSON is nested too deeply")
    if record.v != 1:
        return _newer(seq, record.v)
    if type(record) is Audit and record.action.startswith(facts.ACTION_PREFIX):
        try:
            record.fact = facts.decode(record.action, record.reason)
        except NewerFormatError as error:
            return Damage("newer_format", seq, str(error), (error.found, error.supported))
        if scrub and "\\ud" in (record.reason or ""):
            record.fact = values.scrubbed(record.fact)
    return record


def _unread(line: bytes, seq: int, why: UnreadableRecord) -> Damage:
    if line.startswith(BOM):
        return Damage("bom", seq, "a byte order mark (BOM) was added, as some editors do")
    if b"\0" in line:
        return Damage("broken_chain", seq, "the line is filled with NUL bytes")
    return Damage("broken_chain", seq, f"the line cannot be read: {why}")


def check(lines: Iterable[bytes], head: Head, session_id: str | None, *, scrub: bool) -> Checked:
    """Follow whole lines on from `head`, up to the first that does not belong."""
    records: list[Record] = []
    offsets: list[int] = []
    seq, offset, length, digest, gen = msgspec.structs.astuple(head)
    damage = None
    record: Record | Damage | None
    for line in lines:
        try:  # most lines need none of the care that `parse` takes
            record = decode_known(line) if len(line) <= _LONG_LINE and line.isascii() else None
        except (ValueError, RecursionError):
            record = None
        if record is None or record.v != 1 or type(record) is Audit:
            record = parse(line, seq + 1, scrub=scrub)
            if isinstance(record, Damage):
                damage = record
                break
        prev = record.prev
        if (
            prev is None
            or prev.sha256 != digest
            or prev.offset != offset
            or prev.length != length
            or prev.seq != seq
            or record.seq != seq + 1
            or record.gen < gen
            or record.session_id != session_id
            or type(record) is SessionStarted
            or not seq
        ):
            damage = _misfit(record, line, Head(seq, offset, length, digest, gen), session_id)
            if damage:
                break
            session_id = record.session_id
        seq += 1
        offset += length
        length = len(line)
        digest = sha256(line).hexdigest()
        gen = record.gen
        records.append(record)
        offsets.append(offset)
    return Checked(records, offsets, Head(seq, offset, length, digest, gen), damage)


def _misfit(record: Record, line: bytes, head: Head, session_id: str | None) -> Damage | None:
    seq, prev = head.seq + 1, record.prev
    starts = type(record) is SessionStarted
    if seq == 1 and not starts:
        return Damage("no_session_started", 1, "the log does not begin with session_started")
    if record.seq != seq:
        why = f"seq {record.seq} stands where {seq} belongs: a line is missing or repeated"
    elif session_id and record.session_id.lower() != session_id.lower():
        why = (
            f"the line is of session {record.session_id:.40}, not of the one the file is named for"
        )
    elif seq == 1:
        if prev is None:
            return None
        why = "the first line points at a line before it"
    elif starts:
        why = "a second session_started"
    elif record.gen < head.gen:
        why = f"gen falls from {head.gen} to {record.gen}: a writer that had lost its lease"
    elif prev and (prev.seq, prev.offset, prev.length, prev.sha256) == (
        (head.seq, head.offset, head.length, head.sha256)
    ):
        return None  # only the case of the session's id differs
    elif line.endswith(b"\r\n"):
        return Damage("crlf", seq, "line ends were changed to CRLF, as git or an editor may do")
    else:
        why = f"its hash of line {head.seq} does not match: one of the two was changed"
    return Damage("broken_chain", seq, why)


class Draft(msgspec.Struct, gc=False):
    """A record before its position in the chain is known. `payload` is a non-empty JSON object."""

    type: str
    payload: bytes
    turn_id: str | None = None
    ts: str | None = None
    id: str | None = None


def draft_of(fields: dict[str, Any], payload: dict[str, Any] | None = None) -> Draft:
    """A line's record, to be chained again; with `payload`, only that of it."""
    if payload is None:
        payload = {name: value for name, value in fields.items() if name not in _ENVELOPE}
    # A draft's envelope is written as it stands, and these may come from another program.
    kind, turn_id, ts = (
        values.dumps(fields.get(name) or "")[1:-1].decode() for name in ("type", "turnId", "ts")
    )
    return Draft(kind, values.dumps(payload or {"empty": True}), turn_id or None, ts)


def link(draft: Draft, head: Head, session_id: str, gen: int) -> tuple[bytes, Head]:
    """The line that puts a draft after `head`, and the new head."""
    seq = head.seq + 1
    turn = f'"turnId":"{draft.turn_id}",' if draft.turn_id else ""
    prev = (
        f'{{"seq":{head.seq},"offset":{head.offset},"length":{head.length},'
        f'"sha256":"{head.sha256}"}}'
        if head.seq
        else "null"
    )
    envelope = (
        f'{{"v":1,"type":"{draft.type}","id":"{draft.id or ids.new_id()}",'
        f'"sessionId":"{session_id}",{turn}"seq":{seq},"ts":"{draft.ts or ids.now()}",'
        f'"prev":{prev},"gen":{gen},'
    )
    line = b"".join((envelope.encode(), draft.payload[1:], b"\n"))
    return line, Head(seq, head.offset + head.length, len(line), sha256(line).hexdigest(), gen)
