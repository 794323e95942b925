"""A log's records from any place on, and then as they arrive."""

import time
from collections.abc import Callable, Generator

from namzu_store import waiting
from namzu_store.engine.reading import SessionLog
from namzu_store.errors import DamagedDataError, LogRewrittenError
from namzu_store.format.chain import START, Head
from namzu_store.log import disk, scan
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.model import LogRecord
from namzu_store.waiting import Idle


def _head_before(log: LogFile, seq: int, *, however_far: bool = False) -> Head:
    """Where to read on from, found from the end if that is the shorter way."""
    try:
        for _, head in log.backwards():
            if head.seq < seq:
                return head
            if head.seq > 2 * seq and not however_far:
                break
    except DamagedDataError:
        pass
    return START


def rewritten(path: str) -> LogRewrittenError:
    return LogRewrittenError(f"{path} was rewritten while it was read; start again", path=path)


def id_at(log: LogFile, head: Head) -> str | None:
    record = log.salvaged_at(head.offset) if head.seq else None
    return record.id if record else None


def found_again(log: LogFile, seq: int, record_id: str | None) -> Head:
    """A line's place in a log that was replaced. Erasing keeps every record's number and id."""
    head = _head_before(log, seq + 1, however_far=True)
    if head.seq != seq or id_at(log, head) != record_id:
        raise rewritten(log.path)
    return head


def until_it_changes(log: LogFile, timeout: float | None, is_closed: Callable[[], bool]) -> Idle:
    path, seen = log.path, log.stamp.signature

    def has_news() -> bool:
        with disk.reporting("read", path):
            return is_closed() or scan.signature_of(path) != seen

    return waiting.until(has_news, timeout)


def records(
    session: SessionLog, from_seq: int, timeout: float | None, is_closed: Callable[[], bool]
) -> Generator[LogRecord | Idle, None, None]:
    """Until none has come for `timeout` seconds."""
    with session.opened() as log:
        head = _head_before(log, from_seq) if from_seq > 1 else START
        last_id = id_at(log, head)
    quiet_since = time.monotonic()
    while True:
        with session.opened() as log:
            if head.seq and not log.holds(head):
                head = found_again(log, head.seq, last_id)
            for batch in log.batches(head):
                for record, offset in zip(batch.records, batch.offsets, strict=True):
                    if record.seq >= from_seq:
                        fields = log.fields_at(offset)
                        yield LogRecord(record.seq, fields["type"], record.ts, fields)
                if batch.damage:
                    raise damage_error(log.path, batch.damage)
                head, quiet_since = batch.head, time.monotonic()
            last_id = id_at(log, head)
        left = None if timeout is None else quiet_since + timeout - time.monotonic()
        if is_closed() or (left is not None and left <= 0):
            return
        yield until_it_changes(log, left, is_closed)
