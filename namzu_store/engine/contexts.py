"""The messages of short logs. A chat asks for them after each turn, so only new lines are read."""

import marshal
from collections.abc import Iterable
from typing import NamedTuple

from namzu_store.errors import DamagedDataError
from namzu_store.format import fold
from namzu_store.format import records as r
from namzu_store.format.chain import START, Head
from namzu_store.log import spills
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.model import Body
from namzu_store.recent import Recent


class _Context(NamedTuple):
    head: Head
    ids: frozenset[str]
    bodies: list[bytes]
    """Packed: objects can take ten times the memory, and each caller needs its own."""


_contexts = Recent[str, _Context](8 << 20)


def of(log: LogFile, last: int | None) -> list[Body]:
    known = _contexts.get(log.path)
    is_valid = known and log.holds(known.head) and log.still_chained(known.head)
    packed = _extended(log, known) if known and is_valid else None
    if packed and last:
        end: list[Body] = list(map(marshal.loads, packed[-last:]))
        if (start := fold.window_start(end, last)) is not None:
            return end[start:]
    bodies = _folded(log) if packed is None else list(map(marshal.loads, packed))
    return bodies if last is None else fold.window(bodies, last)


def _records(log: LogFile, head: Head) -> tuple[list[r.Record], Head]:
    records: list[r.Record] = []
    for batch in log.batches(head):
        if batch.damage:
            raise damage_error(log.path, batch.damage)
        records, head = records + batch.records, batch.head
    return records, head


def _folded(log: LogFile) -> list[Body]:
    records, head = _records(log, START)
    slots = fold.fold(records)
    if not slots and log.start() is None:
        raise DamagedDataError(f"{log.path} has no records", path=log.path)
    bodies = [body for slot in slots for body in spills.bodies(log.path, slot.seq, slot.source)]
    if not any(isinstance(slot.source, r.Spill) for slot in slots):  # a side file can change alone
        packed = list(map(marshal.dumps, bodies))
        _contexts.put(log.path, _Context(head, _named(records), packed), head.end)
    return bodies


def _named(records: Iterable[r.Record]) -> frozenset[str]:
    return frozenset(
        record.message_id if isinstance(record, r.Message) else record.target_message_id
        for record in records
        if isinstance(record, r.Message | r.MessageReplaced)
    )


def _extended(log: LogFile, known: _Context) -> list[bytes] | None:
    """None unless the new lines only add messages, or leave them alone."""
    records, head = _records(log, known.head)
    ids, bodies = set[str](), known.bodies.copy()
    for record in records:
        if type(record) is r.Message:
            if record.spill or record.message_id in known.ids or record.message_id in ids:
                return None
            ids.add(record.message_id)
            bodies += map(marshal.dumps, spills.bodies(log.path, record.seq, record.content))
        elif isinstance(record, r.MessageReplaced | r.Compaction) or fold.withdraws(record):
            return None
    if records:
        _contexts.put(log.path, _Context(head, known.ids | ids, bodies), head.end)
    return bodies
