"""Says what is wrong with a damaged log."""

from namzu_store.format.chain import START, Damage
from namzu_store.log.reader import LogFile


def diagnose(log: LogFile) -> Damage | None:
    head = START
    for batch in log.batches():
        if batch.damage:
            return batch.damage
        head = batch.head
    if head.end < log.stamp.size:
        return Damage("torn_tail", head.seq + 1, "the last line was not finished")
    return None if head.seq else Damage("empty_log", 1, "the log has no records")
