"""`read_session`."""

import sys
from itertools import chain, islice, zip_longest

from msgspec import UNSET

from namzu_store import InvalidInputError, NotFoundError
from namzu_store.mcp.arguments import Reading
from namzu_store.mcp.history import OPENED_LENGTH, History, Message
from namzu_store.mcp.quoting import ROOM, answer, fitting, quoted


def read_session(history: History, given: Reading) -> str:
    places = given.around, given.after, given.before, given.message, given.last or UNSET
    if sum(place is not UNSET for place in places) > 1:
        raise InvalidInputError("give at most one of around, after, before, last and message")
    if given.offset and given.message is UNSET:
        raise InvalidInputError("offset goes with message; to page through a session, use after")
    session = history.view.get(given.session_id)
    if session is None:
        raise NotFoundError(
            f"no session {given.session_id!r:.80}; take a session_id from search_sessions or "
            "list_sessions, without the #number"
        )
    heading = history.described(session)
    room = ROOM - len(heading)
    if session.bundle:
        blocks: list[str] = []
        notes = [f"To make it readable, the user can run `namzu-index restore {session.id}`."]
    elif given.message is not UNSET:
        blocks, notes = _one_message(history, session.id, given.message, given.offset, room)
    else:
        blocks, notes = _page(history, session.id, given, room)
    return answer([heading, *blocks], [*notes, history.zone_note])


def _one_message(
    history: History, session_id: str, seq: int, offset: int, room: int
) -> tuple[list[str], list[str]]:
    message = history.message(session_id, seq)
    if message is None:
        raise NotFoundError(f"#{seq} has nothing to show; around={seq} shows what is near it")
    length = len(message.text)
    if offset >= length:
        raise InvalidInputError(f"message {seq} has {length} characters; give a lower offset")
    lines, count = quoted(message.text[offset : offset + room], room)
    end = offset + count
    more = f" For more: message={seq}, offset={end}." if end < length else ""
    block = f"#{message.seq} {history.time(message.ts)}\n{lines}"
    return [block], [f"These are characters {offset} to {end} of {length}.{more}"]


def _page(
    history: History, session_id: str, given: Reading, room: int
) -> tuple[list[str], list[str]]:
    nearest_first = _nearest_first(history, session_id, given)
    blocks = fitting((_block(history, message) for message in nearest_first), room)
    shown = dict(sorted(zip((m.seq for m in nearest_first), blocks, strict=False)))
    if not shown:
        return [], ["There are no messages there."]
    first, last, notes = min(shown), max(shown), []
    if list(history.view.transcript(session_id, before=first, limit=1)):
        notes.append(f"For earlier messages: before={first}.")
    has_later = list(history.view.transcript(session_id, after=last, limit=1))
    notes.append(f"For later messages: after={last}." if has_later else "The session ends here.")
    return list(shown.values()), notes


def _nearest_first(history: History, session_id: str, given: Reading) -> list[Message]:
    """If not all fit into an answer, those farthest from the place that was asked for give way."""

    def read(limit: int, after: int | None = None, before: int | None = None) -> list[Message]:
        entries = history.view.transcript(session_id, after=after, before=before, limit=limit)
        return list(history.messages(entries))

    if given.around is not UNSET:
        return _around(history, session_id, given.around, given.limit)
    if given.last or given.before is not UNSET:
        before = sys.maxsize if given.before is UNSET else given.before
        return read(given.limit, before=before)[::-1]
    return read(given.limit, after=given.after or None)


def _around(history: History, session_id: str, seq: int, limit: int) -> list[Message]:
    found = history.view.excerpt(session_id, seq, limit)
    opened = [m._replace(shown_length=OPENED_LENGTH) for m in history.messages(found.entries)]
    later, earlier = history.messages(found.after), [*history.messages(found.before)][::-1]
    in_turn = filter(None, chain.from_iterable(zip_longest(later, earlier)))
    return list(islice(chain(opened, in_turn), limit))


def _block(history: History, message: Message) -> str:
    lines, count = quoted(message.text, message.shown_length)
    block = f"#{message.seq} {history.time(message.ts)}\n{lines}"
    if left := len(message.text) - count:
        block += f"\n({left:,} more characters: message={message.seq}, offset={count})"
    return block
