"""Takes a conversation back to an earlier message, in records that the SDK folds the same way.

The format's only way to drop messages is a compaction that names all that it keeps. It cannot
keep what an earlier one dropped, so those come back as copies in its summary.
"""

from typing import NamedTuple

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


def _as_it_was(log: LogFile, message_id: str) -> list[fold.Slot]:
    """The fold that the message once ended."""
    messages = (record for record in log.records() if isinstance(record, r.Message))
    seq = next(record.seq for record in messages if record.message_id == message_id)
    return fold.fold(replay.up_to(log, seq))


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


def _is_answer(body: Body) -> bool:
    return body.get("role") == "assistant"


def _cut(log: LogFile, ids: list[str], message_id: str, again: bool) -> tuple[list[str], list[str]]:
    """What stays, and what goes up to the message. One answer is often several messages."""
    end = last = ids.index(message_id) + 1
    end -= not again
    while again and end and _is_answer(_body(log, ids[end - 1])):
        end -= 1
    return ids[:end], ids[end:last]


def _before_repeat(summary: list[Body], earlier: list[Body]) -> list[Body]:
    """A summary that the last of `earlier` can follow: a tool's result needs its call."""
    end = len(summary)
    while end and _is_answer(summary[end - 1]):
        end -= 1
    if summary[:end][-1:] == earlier[-1:]:  # a copy, which the repeat takes the place of
        return summary[: end - 1]
    return summary + fold.window(earlier, 1)[:-1]


def _records(
    journal: Journal, log: LogFile, message_id: str, *, again: bool
) -> tuple[list[Draft], list[str]]:
    """What to write, and the ids of the context from then on.

    To answer `again`, the caller repeats the last message, so that needs no copy.
    """
    present = wanted = context(log)
    is_present, lost = message_id in present.ids, list[fold.Slot]()
    ids, gone = _cut(log, present.ids, message_id, again) if is_present else ([], [])
    kept, summary = ids, None
    if not is_present or (again and not ids):
        slots = _as_it_was(log, message_id)
        wanted = _context_of(slots)
        ids, gone = _cut(log, wanted.ids, message_id, again)
        if again and not ids:
            raise InvalidInputError(f"there is nothing to answer before message {message_id}")
        earlier = slots[len(slots) - len(wanted.ids) :][: len(ids)]
        if is_present:  # a compaction kept the answer, but not what it answers
            bodies = reading.load(log.path, earlier)
            summary = _before_repeat(reading.load(log.path, [present.summary]), bodies)
        else:
            kept = _still_there(ids, present.ids)
            lost = earlier[: len(ids) - max(len(kept), again)]
    if (wanted.summary.source, ids) == (present.summary.source, present.ids):
        return [], ids
    stored = wanted.summary.source
    shared = stored if isinstance(stored, r.Spill) and not lost else None
    new = (
        (shared or reading.load(log.path, [wanted.summary, *lost])) if summary is None else summary
    )
    mark = {"to": ids[-1] if ids else None} | ({"before": gone[0]} if gone else {})
    return [_compaction(journal, new, kept), journal.fact(fold.REWIND, mark)], ids


def before(journal: Journal, message_id: str) -> list[Draft]:
    with journal.read() as log:
        _last_version(log, message_id)
        return _records(journal, log, message_id, again=False)[0]


def to_answer_again(journal: Journal, message_id: str) -> tuple[list[Draft], str, Body]:
    """Also the id and body of the message that is then the last, which is never the model's."""
    with journal.read() as log:
        _last_version(log, message_id)
        try:
            records, ids = _records(journal, log, message_id, again=True)
            return records, ids[-1], _body(log, ids[-1])
        except BaseException:
            journal.spill.waiting.clear()
            raise


def _copies(log: LogFile, summary: fold.Slot) -> list[Body]:
    """What rewinds have added to a summary."""
    bodies, own = reading.load(log.path, [summary]), 0
    for record, _ in log.backwards(b"compaction") if bodies else ():
        if isinstance(record, r.Compaction) and record.strategy not in (fold.BRANCH, fold.TRIM):
            if record.seq == summary.seq:
                return []
            written = reading.load(log.path, [fold.Slot(None, record.seq, record.summary)])
            own = max(own, len(written) * (bodies[: len(written)] == written))
    return bodies[own:]


def _copies_among_last(log: LogFile, last: int) -> tuple[list[Body], list[str]]:
    """The copies in a safe window of the context, and the ids of all that follows them."""
    slots = reading.whole_fold(log)
    summary, ids = _context_of(slots)
    copies = _copies(log, summary)
    window = fold.window(copies + reading.load(log.path, slots[1:]), last) if copies else []
    return window[: max(len(window) - len(ids), 0)], ids


def compaction(
    journal: Journal, summary: list[Body], named: list[str], last: int, tokens: tuple[int, int]
) -> list[Draft]:
    """Copies have no ids to be kept by, so a second record puts them after the new summary."""
    keep, copies, ids = named, list[Body](), list[str]()
    if named or last:
        with journal.read() as log:
            keep = reading.to_keep(log, named, last)
            if last and len(keep) < len(named) + last:
                copies, ids = _copies_among_last(log, last)
    keep, through = ids if copies else keep, journal.appender.head.seq
    first = drafts.compaction(summary, through, keep, journal.spill, "summarize", tokens)
    return [first, _compaction(journal, summary + copies, keep)] if copies else [first]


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
