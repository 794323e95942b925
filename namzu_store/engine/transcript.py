"""A session as a person reads it, whole or by the page: with what compaction removed, and without
what was replaced."""

from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice, takewhile
from operator import attrgetter

from msgspec.structs import replace

from namzu_store.engine.branches import Branches
from namzu_store.engine.entries import entries_of
from namzu_store.engine.following import rewritten, until_it_changes
from namzu_store.engine.home import Home
from namzu_store.engine.outline import END, Line, Outline, RewrittenError
from namzu_store.engine.outlines import Outlines
from namzu_store.engine.reading import SessionLog
from namzu_store.model import Entry
from namzu_store.waiting import Idle, Stream

Step = list[Entry]
"""The entries of one line, of which there is at least one."""

# A long read lets go of the log and the index after so many steps, or characters.
_STEPS_AT_ONCE, _TEXT_AT_ONCE = 256, 4 << 20


def _steps(outline: Outline, lines: Iterable[Line]) -> Iterator[Step]:
    branches = Branches(outline)
    for _, same in groupby(lines, attrgetter("seq")):
        # Damage comes before what is left of its line, in whichever direction they were read.
        ordered = sorted(same, key=lambda line: not line.is_damage)
        if step := [entry for line in ordered for entry in entries_of(outline, line)]:
            last = step[-1]
            is_summary = last.kind == "compaction" and last.name is None
            is_said = is_summary or last.message_id is not None or last.call_id is not None
            is_dead = is_said and branches.is_dead(ordered[-1])
            yield [replace(entry, abandoned=True) for entry in step] if is_dead else step


def steps_after(outline: Outline, seq: int, before: int = END) -> Iterator[Step]:
    return _steps(outline, takewhile(lambda line: line.seq < before, outline.after(seq)))


def steps_before(outline: Outline, seq: int) -> Iterator[Step]:
    """The nearest first."""
    return _steps(outline, outline.before(seq))


def page_before(home: Home, session: SessionLog, before: int, limit: int) -> Iterator[Entry]:
    steps = Outlines(home, session).read(lambda at: list(islice(steps_before(at, before), limit)))
    yield from chain.from_iterable(reversed(steps))


def _next_steps(
    outline: Outline, after: int, before: int, most: int
) -> tuple[list[Step], int, bool]:
    """Some steps, the line to go on after, and whether there may be more already."""
    steps, size = [], 0
    for step in steps_after(outline, after, before):
        steps.append(step)
        size += sum(len(entry.text) for entry in step)
        if len(steps) == most or size > _TEXT_AT_ONCE:
            return steps, step[0].seq, True
    return steps, max(after, outline.last_seq), False


def _forwards(
    home: Home, session: SessionLog, after: int, before: int, limit: int | None, follow: bool
) -> Generator[Entry | Idle, None, None]:
    whole = None
    if not after and before == END and limit is None:  # every line is read, so no index helps
        with session.opened() as log:
            whole = Outline(log)
            whole.catch_up(log)
            try:
                yield from chain.from_iterable(steps_after(whole, 0))
            except RewrittenError:
                raise rewritten(log.path) from None
        if not follow:
            return
        after = whole.last_seq
    outlines, left = Outlines(home, session, whole), limit or END
    while left:
        take = partial(_next_steps, after=after, before=before, most=min(left, _STEPS_AT_ONCE))
        steps, after, has_more = outlines.read(take)
        yield from chain.from_iterable(steps)
        left -= len(steps)
        if follow and not has_more:
            yield until_it_changes(outlines.log, None, lambda: home.closed)
        if not has_more and (home.closed or not follow):
            return


def _without_repeats(entries: Iterable[Entry | Idle]) -> Generator[Entry | Idle, None, None]:
    """A follower may be shown a tool's event before the message that repeats it is written."""
    shown: dict[tuple[str, str], int] = {}
    for entry in entries:
        if isinstance(entry, Entry) and entry.call_id is not None:
            key = entry.kind, entry.call_id
            if entry.message_id is None:
                shown[key] = hash(entry.text)
            elif shown.pop(key, None) == hash(entry.text):
                continue
        yield entry


def entries(
    home: Home,
    session: SessionLog,
    after: int,
    before: int | None,
    limit: int | None,
    *,
    follow: bool,
) -> Iterator[Entry]:
    found = _forwards(home, session, after, END if before is None else before, limit, follow)
    return Stream(_without_repeats(found) if follow else found)
