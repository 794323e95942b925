"""What ranked and exact search share: hits, their cursors, and the sessions that neither reads."""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, NamedTuple, TypeVar

import apsw
import msgspec

from namzu_store.errors import DamagedDataError, InvalidInputError
from namzu_store.format.records import Message, MessageReplaced, Record
from namzu_store.index import passages
from namzu_store.index.query import listing
from namzu_store.index.query.filters import Filter
from namzu_store.index.query.snippets import Snippet
from namzu_store.log import disk
from namzu_store.model import Hit

Position = TypeVar("Position", bound=tuple[object, ...])
Natural = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Page(NamedTuple):
    """Which of a search's hits are wanted, as `Queries.search` names it."""

    limit: int | None
    after: str | None
    per_session: int | None


class SessionRow(NamedTuple):
    """The columns of `_sessions` that a hit needs."""

    file: int
    id: str
    title: str | None
    project: str
    log_path: str
    updated_at: str


SESSION_COLUMNS = ", ".join(f"s.{name}" for name in SessionRow._fields)


@contextmanager
def unless_changed() -> Iterator[None]:
    """A file that went or changed since the last sync costs its hits, not the search."""
    with disk.unless_unreadable(), suppress(DamagedDataError):
        yield


def position_of(cursor: str, shape: type[Position]) -> Position:
    try:
        packed = b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True)
        return msgspec.msgpack.decode(packed, type=shape)
    except (ValueError, msgspec.DecodeError):
        raise InvalidInputError(
            f"{cursor!r:.80} is not the cursor of a hit of this kind of search"
        ) from None


def hit(
    session: SessionRow,
    record: Record,
    kind: int,
    snippet: Snippet,
    score: float,
    position: tuple[object, ...],
) -> Hit:
    message_id = record.message_id if isinstance(record, Message) else None
    if isinstance(record, MessageReplaced):
        message_id = record.target_message_id
        if record.content:
            kind = passages.KIND_OF_ROLE.get(str(record.content.get("role")), passages.SYSTEM)
    return Hit(
        session_id=session.id,
        seq=record.seq,
        snippet=snippet.text,
        highlights=snippet.highlights,
        kind=passages.KIND_NAMES[kind],
        ts=record.ts,
        title=session.title,
        project=session.project,
        score=score,
        message_id=message_id,
        cursor=urlsafe_b64encode(msgspec.msgpack.encode(position)).decode().rstrip("="),
    )


def count_cold(db: apsw.Connection, home: str, wanted: Filter) -> int:
    where = listing.matching(db, home, wanted)
    where.add("s.archived AND json_extract(s.details, '$.bundle') IS NOT NULL")
    table = "_sessions s INDEXED BY _sessions_cold" if wanted.session_ids is None else where.table
    return int(db.execute(f"SELECT count(*) FROM {table} WHERE {where}", where.parameters).get)
