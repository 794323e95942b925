"""A transcript opened at a line, such as a search hit's, whose text may show at another line."""

from itertools import chain, islice, takewhile

from namzu_store.dialects import text
from namzu_store.engine import entries, transcript
from namzu_store.engine.home import Home
from namzu_store.engine.outline import Line, Outline
from namzu_store.engine.outlines import Outlines
from namzu_store.engine.reading import SessionLog
from namzu_store.errors import DamagedDataError, NotFoundError
from namzu_store.format import records as r
from namzu_store.index import mentions, passages
from namzu_store.model import Entry, Excerpt


def _answer_with(outline: Outline, line: Line, end: r.TurnCompleted) -> str | None:
    """The id of the answer that a turn's result repeats, or whose replaced text it may hold."""
    is_last = True
    for _, _, record in takewhile(
        lambda earlier: not isinstance(earlier.record, r.TurnStarted), outline.before(line.seq)
    ):
        if isinstance(record, r.Message) and (record.content or {}).get("role") == "assistant":
            said = text.words(mentions.body_of(outline.log.path, record).get("content"))
            may_hold = is_last or (said and said in end.result)
            if said == end.result or (may_hold and entries.is_replaced(outline, record.message_id)):
                return record.message_id
            is_last = False
    return None


def _message_for(outline: Outline, line: Line) -> str | None:
    """The id of the message that stands for a line in the transcript."""
    match record := line.record:
        case r.Message():
            return record.message_id
        case r.MessageReplaced():
            return record.target_message_id
        case r.TurnCompleted() if record.result:
            return _answer_with(outline, line, record)
        case r.ToolExecuting() | r.ToolCompleted():
            if at := entries.message_with(outline, record, line.offset):
                message = entries.read(outline, at, r.Message)
                if entries.may_repeat(outline, record, message):
                    return message.message_id
    return None


def _left_out(outline: Outline, seq: int, offset: int, record: r.Record) -> list[Entry]:
    """What search can find in a line that has no place in the transcript."""
    if found := entries.own_entries(outline, seq, offset, record):
        return found
    try:
        said = passages.words_of(outline.log.path, record)
    except DamagedDataError as error:
        return [Entry(seq, record.ts, "damage", str(error), is_error=True)]
    label = "Title" if isinstance(record, r.SessionUpdated) else "Summary"
    return [Entry(seq, record.ts, "notice", f"{label}: {said}")] if said else []


def _open_at(outline: Outline, seq: int) -> tuple[int, list[Entry]]:
    if step := next(transcript.steps_after(outline, seq - 1, seq + 1), None):
        return seq, step
    if not 1 <= seq <= outline.last_seq:
        raise NotFoundError(f"{outline.log.path} has lines 1 to {outline.last_seq}, and no {seq}")
    line = next(outline.after(seq - 1), None)
    if line is None or line.seq != seq or not isinstance(line.record, r.Record):
        return seq, []
    message_id = _message_for(outline, line)
    if message_id is not None and (first := outline.later(mentions.MESSAGE, message_id)):
        shown = outline.line_at(first).seq
        return shown, next(transcript.steps_after(outline, shown - 1, shown + 1), [])
    return seq, _left_out(outline, seq, line.offset, line.record)


def around(home: Home, session: SessionLog, seq: int, context: int) -> Excerpt:
    def take(outline: Outline) -> Excerpt:
        at, found = _open_at(outline, seq)
        earlier = list(islice(transcript.steps_before(outline, at), context + 1))
        later = list(islice(transcript.steps_after(outline, at), context + 1))
        return Excerpt(
            seq=at,
            before=list(chain.from_iterable(reversed(earlier[:context]))),
            entries=found,
            after=list(chain.from_iterable(later[:context])),
            has_earlier=len(earlier) > context,
            has_later=len(later) > context,
        )

    return Outlines(home, session).read(take)
