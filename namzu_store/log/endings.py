"""What a writer must know of a log to go on with it, read from as little of it as will do."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from namzu_store import values
from namzu_store.format import rules
from namzu_store.format.chain import START, Head
from namzu_store.format.records import Record
from namzu_store.format.rules import TurnMark
from namzu_store.log import disk, layout
from namzu_store.log.reader import LogFile

_WORTH_A_HINT = 64


class Ending(NamedTuple):
    """`settled_at` is the line back to which the next reader must go to learn the `mark`."""

    signature: int
    session_id: str
    tenant_id: str | None
    head: Head
    mark: TurnMark
    settled_at: int


def read(log: LogFile) -> Ending:
    start, (last, head) = log.start(), next(log.backwards(), (None, START))
    ends_at = last.prev.offset + last.prev.length if last and last.prev else 0
    if start is None or last is None or ends_at != head.offset:
        raise log.first_damage()
    reached, hinted = head.seq, rules.NO_TURN

    def newest_first() -> Iterator[Record]:
        nonlocal reached, hinted
        hint = _hint(log.path) if last and not last.turn_id else None
        for record, place in log.backwards():
            reached = place.seq
            if hint and place == hint[0]:
                hinted = hint[1]
                return
            yield record

    mark = rules.mark_from_end(newest_first())
    mark = hinted if mark is None else mark
    tenant_id = start.tenant_id and start.tenant_id.lower()
    return Ending(log.stamp.signature, start.session_id, tenant_id, head, mark, reached)


def _hint(log: str) -> tuple[Head, TurnMark] | None:
    try:
        stored = disk.read(layout.ending_hint(log), 4096)
        return msgspec.json.decode(stored, type=tuple[Head, TurnMark])
    except (OSError, ValueError):  # then more of the log is read
        return None


def leave_hint(log: str, ending: Ending) -> Ending:
    """Notes, data and titles say nothing of the turn, and a log may end with any number."""
    if ending.head.seq - ending.settled_at < _WORTH_A_HINT:
        return ending
    path = layout.ending_hint(log)
    with suppress(OSError):
        disk.make_folder(os.path.dirname(path))
        disk.remove(path)  # ext4 would flush the data before a rename over the old one
        disk.publish(path, [values.dumps([ending.head, ending.mark])], durable=False)
    return ending._replace(settled_at=ending.head.seq)
