"""Takes a conversation back to an earlier message, in records that the SDK folds the same way.

The format's only way to drop messages is a compaction that names all that it keeps. It cannot
keep what an earlier one dropped, so those come back as copies in its summary.
"""

from typing import NamedTuple

from namzu_store.dialects import text
from namzu_store.engine import reading, replay
from namzu_store.engine.journal import Journal
from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import drafts, fold
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.log.reader import LogFile
from namzu_store.model import Body


class Context(NamedTuple):
    """A fold: its summary, and the ids of the messages after that."""

    summary: fold.Slot
    ids: list[str]


NO_SUMMARY = fold.Slot(None, 0, [])
_MOST_INLINE = 8192  # a longer summary is spilled, and later rewinds name the same file


def _context_of(slots: list[fold.Slot]) -> Context:
    summary = slots[0] if slots and slots[0].message_id is None else NO_SUMMARY
    return Context(summary, [slot.message_id for slot in slots if slot.message_id is not None])


def context(log: LogFile) -> Context:
    """A rewind or a trim names its messages in order, so reading stops at the last one."""
    later: list[r.Record] = []
    for record, _ in log.backwards():
        if not isinstance(record, r.Compaction):
            later.append(record)
        elif record.strategy in (fold.BRANCH, fold.TRIM):
            ids = record.kept_message_ids + _context_of(fold.fold(reversed(later))).ids
            return Context(fold.Slot(None, record.seq, record.summary), list(dict.fromkeys(ids)))
        else:
            return _context_of(reading.whole_fold(log))
    return _context_of(fold.fold(reversed(later)))


def _last_version(log: LogFile, message_id: str) -> tuple[fold.Slot, bool]:
    """With whether a later rewind, or an import's dead branches, left a summary."""
    may_be_copied, slot = False, None
    for record, _ in log.backwards():
        if isinstance(record, r.Compaction):
            may_be_copied |= record.strategy == fold.BRANCH and bool(record.summary)
        elif isinstance(record, r.MessageReplaced) and record.target_message_id == message_id:
            slot = slot or fold.Slot(message_id, record.seq, fold.source_of(record))
        elif isinstance(record, r.Message) and record.message_id == message_id:
            return slot or fold.Slot(message_id, record.seq, fold.source_of(record)), may_be_copied
    raise NotFoundError(f"session {log.session_id} has no message {message_id!r:.80}")


def _body(log: LogFile, message_id: str) -> Body:
    return reading.load(log.path, [_last_version(log, message_id)[0]])[0]


def last_message(log: LogFile) -> tuple[str, Body] | None:
    """The id and body of the message that the context ends with."""
    for record, _ in log.backwards():
        if isinstance(record, r.Message):
            return record.message_id, _body(log, record.message_id)
        if isinstance(record, r.Compaction):
            kept = record.kept_message_ids
            return (kept[-1], _body(log, kept[-1])) if kept else None
    return None


def _as_it_was(log: LogFile, message_id: str, keeps_it: bool) -> list[fold.Slot]:
    messages = (record for record in log.records() if isinstance(record, r.Message))
    seq = next(record.seq for record in messages if record.message_id == message_id)
    return fold.fold(replay.up_to(log, seq if keeps_it else seq - 1))


def _still_there(wanted: list[str], present: list[str]) -> list[str]:
    """The longest end of `wanted` that the context has in that order."""
    rest, start = reversed(present), len(wanted)
    while start and wanted[start - 1] in rest:
        start -= 1
    return wanted[start:]


def _compaction(journal: Journal, summary: list[Body] | r.Spill, kept: list[str]) -> Draft:
    through, spill = journal.appender.head.seq, journal.spill
    return drafts.compaction(summary, through, kept, spill, fold.BRANCH, most_inline=_MOST_INLINE)


def keeping(journal: Journal, present: Context, kept: list[str], *, goes_back: bool) -> list[Draft]:
    """What leaves only the summary and some messages of the context."""
    summary = reading.load(journal.path, [present.summary])
    if goes_back:
        mark = journal.fact(fold.REWIND, {"to": kept[-1] if kept else None})
        return [_compaction(journal, summary, kept), mark]
    return [drafts.compaction(summary, journal.appender.head.seq, kept, journal.spill, fold.TRIM)]


def _records(
    journal: Journal, log: LogFile, message_id: str, *, keeps_it: bool, repeats_last: bool
) -> tuple[list[Draft], list[str]]:
    """What to write, and the ids of the context from then on.

    With `repeats_last` the caller writes the last message again, so that needs no copy.
    """
    present = wanted = context(log)
    lost: list[fold.Slot] = []
    end = present.ids.index(message_id) + keeps_it if message_id in present.ids else -1
    if end >= repeats_last:
        kept = ids = present.ids[:end]
    else:
        slots = _as_it_was(log, message_id, keeps_it)
        wanted = _context_of(slots)
        ids, kept = wanted.ids, _still_there(wanted.ids, present.ids)
        lost = slots[len(slots) - len(ids) : len(slots) - max(len(kept), repeats_last)]
    if (wanted.summary.source, ids) == (present.summary.source, present.ids):
        return [], ids
    stored = wanted.summary.source
    shared = stored if isinstance(stored, r.Spill) and not lost else None
    summary = shared or reading.load(log.path, [wanted.summary, *lost])
    mark = {"to": ids[-1] if ids else None} | ({} if keeps_it else {"before": message_id})
    return [_compaction(journal, summary, kept), journal.fact(fold.REWIND, mark)], ids


def before(journal: Journal, message_id: str) -> list[Draft]:
    with journal.read() as log:
        _last_version(log, message_id)
        return _records(journal, log, message_id, keeps_it=False, repeats_last=False)[0]


def to_answer_again(journal: Journal, message_id: str) -> tuple[list[Draft], str, Body]:
    """Also the id and body of the message that is then the last. A prompt itself stays."""
    with journal.read() as log:
        is_prompt = text.is_prompt(_body(log, message_id))
        try:
            records, ids = _records(journal, log, message_id, keeps_it=is_prompt, repeats_last=True)
            if not ids:
                raise InvalidInputError(f"there is nothing to answer before message {message_id}")
            return records, ids[-1], _body(log, ids[-1])
        except BaseException:
            journal.spill.waiting.clear()
            raise


def with_copies_replaced(journal: Journal, message_id: str, new: Body) -> list[Draft]:
    """What a replacement needs besides, if a rewind has copied the message into its summary.

    NotFoundError if there is no such message.
    """
    with journal.read() as log:
        slot, may_be_copied = _last_version(log, message_id)
        if not may_be_copied or message_id in (present := context(log)).ids:
            return []
        old, *summary = reading.load(log.path, [slot, present.summary])
    if old not in summary:
        return []
    return [_compaction(journal, [new if body == old else body for body in summary], present.ids)]
