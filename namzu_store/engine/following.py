"""A log's records from any place on, and then as they arrive."""

import time
from collections.abc import Callable, Iterator

from namzu_store.engine.reading import SessionLog
from namzu_store.errors import DamagedDataError
from namzu_store.format.chain import START, Checked, Head
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.model import LogRecord

FOLLOW_EVERY = 0.02


def _head_before(log: LogFile, seq: int) -> Head:
    """Where to read on from, found from the end if that is the shorter way."""
    try:
        for _, head in log.backwards():
            if head.seq < seq:
                return head
            if head.seq > 2 * seq:
                break
    except DamagedDataError:
        pass
    return START


def arriving(
    session: SessionLog, head: Head, timeout: float | None, is_closed: Callable[[], bool]
) -> Iterator[tuple[LogFile, Checked]]:
    """Batches after `head` as they come, until none has for `timeout` seconds."""
    quiet_since = time.monotonic()
    while True:
        with session.opened() as log:
            if head.seq and not log.holds(head):
                message = f"{log.path} was rewritten while it was followed; start again"
                raise DamagedDataError(message, path=log.path, seq=head.seq)
            for batch in log.batches(head):
                yield log, batch
                if batch.damage:
                    raise damage_error(log.path, batch.damage)
                head, quiet_since = batch.head, time.monotonic()
        if is_closed() or (timeout is not None and time.monotonic() - quiet_since >= timeout):
            return
        time.sleep(FOLLOW_EVERY)


def records(
    session: SessionLog, from_seq: int, timeout: float | None, is_closed: Callable[[], bool]
) -> Iterator[LogRecord]:
    with session.opened() as log:
        head = _head_before(log, from_seq) if from_seq > 1 else START
    for log, batch in arriving(session, head, timeout, is_closed):
        for record, offset in zip(batch.records, batch.offsets, strict=True):
            if record.seq >= from_seq:
                fields = log.fields_at(offset)
                yield LogRecord(record.seq, fields["type"], record.ts, fields)
