"""A log's records from any place on, and then as they arrive."""

import time
from collections.abc import Callable, Iterator

from namzu_store.engine.reading import opened
from namzu_store.errors import DamagedDataError
from namzu_store.format.chain import START, Checked, Head
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.model import LogRecord

_FOLLOW_EVERY = 0.02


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
    path: str, head: Head, timeout: float | None, is_closed: Callable[[], bool]
) -> Iterator[tuple[LogFile, Checked]]:
    """Batches after `head` as they come, until none has for `timeout` seconds."""
    quiet_since = time.monotonic()
    while True:
        with opened(path) as log:
            if head.seq and not log.holds(head):
                message = f"{path} was rewritten while it was followed; start again"
                raise DamagedDataError(message, path=path, seq=head.seq)
            for batch in log.batches(head):
                yield log, batch
                if batch.damage:
                    raise damage_error(path, batch.damage)
                head, quiet_since = batch.head, time.monotonic()
        if is_closed() or (timeout is not None and time.monotonic() - quiet_since >= timeout):
            return
        time.sleep(_FOLLOW_EVERY)


def records(
    path: str, from_seq: int, timeout: float | None, is_closed: Callable[[], bool]
) -> Iterator[LogRecord]:
    with opened(path) as log:
        head = _head_before(log, from_seq) if from_seq > 1 else START
    for log, batch in arriving(path, head, timeout, is_closed):
        for record, offset in zip(batch.records, batch.offsets, strict=True):
            if record.seq >= from_seq:
                fields = log.fields_at(offset)
                yield LogRecord(record.seq, fields["type"], record.ts, fields)
