"""Reads sessions from `opencode.db`: the tables `session`, `message` and `part`."""

import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Any

import apsw

from namzu_store import values
from namzu_store.dialects import foreign
from namzu_store.model import Problem
from namzu_store.transfer.importers import files, snapshots
from namzu_store.transfer.importers.opencode import rows
from namzu_store.transfer.importers.opencode.rows import LAST_MESSAGES, Entry, Place, Row, Session
from namzu_store.transfer.importers.source import Part

_BYTES_A_SESSION = 64 << 10


def list_sessions(path: str) -> list[Part]:
    return snapshots.read(path, _list_sessions)


def _list_sessions(db: apsw.Connection) -> list[Part]:
    """A session's row does not change during an answer, so its last messages are looked at too.

    Later releases count each session's events, which tells of a change anywhere in it.
    """
    has_counts = db.table_exists("main", "event_sequence")
    events = "(SELECT seq FROM event_sequence WHERE aggregate_id = s.id)" if has_counts else "0"
    found = db.execute(f"""
        SELECT s.id, s.time_updated, CAST(s.title AS BLOB), octet_length(s.revert), {events}, (
            SELECT group_concat(concat_ws(' ', m.id, m.time_updated, m.size, (
                SELECT concat_ws(' ', total(time_updated), total(octet_length(data)))
                FROM part WHERE message_id = m.id)))
            FROM (
                SELECT id, time_updated, octet_length(data) AS size FROM message
                WHERE session_id = s.id ORDER BY time_created DESC, id DESC LIMIT {LAST_MESSAGES}
            ) AS m)
        FROM session AS s WHERE typeof(s.id) = 'text' ORDER BY s.time_created, s.id""")
    return [Part(row[0], zlib.crc32(repr(row).encode()), _BYTES_A_SESSION) for row in found]


def changed_at(path: str, session_id: str) -> float:
    """-1 if the database lacks the session."""
    sql = "SELECT time_updated FROM session WHERE id = ?"
    found = snapshots.read(path, lambda db: db.execute(sql, (session_id,)).fetchone())
    return rows.as_time(found[0]) if found else -1


def load(path: str, session_id: str) -> Session | None:
    """Without its entries. None if it is gone or empty."""
    return snapshots.read(path, lambda db: _session(db, session_id))


def entries(
    path: str, session_id: str, problems: list[Problem], after: Place | None = None
) -> list[Entry] | None:
    """None if `after` is no longer where it was.

    Rows are parsed afterwards, to give the writer little time to get in the way.
    """
    found = snapshots.read(path, lambda db: _fetch(db, session_id, after))
    if found is None:
        return None
    messages, parts = found

    def parsed(row_id: object, data: bytes | None) -> Row | None:
        try:
            return files.parse(data or b"", Row)
        except ValueError as error:
            files.report(problems, path, None, f"the row {row_id} is not a JSON object: {error}")
            return None

    parts_of: dict[str, list[Row]] = defaultdict(list)
    while parts:  # lets go of the bytes as it goes
        part_id, message_id, data = parts.pop()
        if part := parsed(part_id, data):
            parts_of[message_id].append(part | {"id": str(part_id)})
    infos = ((message_id, parsed(message_id, data)) for message_id, data in messages)
    return [Entry(str(id_), info, parts_of[id_]) for id_, info in infos if info]


def _fetch(
    db: apsw.Connection, session_id: str, after: Place | None
) -> tuple[list[Any], list[Any]] | None:
    """The messages, and their parts from the last to the first."""
    chosen = "FROM message WHERE session_id = ? ORDER BY time_created, id LIMIT ? OFFSET ?"
    skipped = after.count if after else 0
    if after and db.execute(f"SELECT id {chosen}", (session_id, 1, skipped - 1)).get != after.id:
        return None
    rest = session_id, -1, skipped
    messages = db.execute(f"SELECT id, CAST(data AS BLOB) {chosen}", rest).fetchall()
    sql = f"""SELECT id, message_id, CAST(data AS BLOB) FROM part
              WHERE message_id IN (SELECT id {chosen})"""
    return messages, sorted(db.execute(sql, rest), key=lambda part: str(part[0]), reverse=True)


def _session(db: apsw.Connection, session_id: str) -> Session | None:
    sql = """SELECT parent_id, directory, title, version, time_created, CAST(revert AS BLOB)
             FROM session AS s
             WHERE id = ? AND EXISTS (SELECT 1 FROM part WHERE session_id = s.id)"""
    row = db.execute(sql, (session_id,)).fetchone()
    if row is None:
        return None
    parent_id, directory, title, release = map(foreign.text, row[:4])
    session = Session(
        id=session_id,
        parent_id=parent_id,
        directory=directory,
        title=title or "",
        release=release or "",
        created=rows.as_time(row[4]),
        revert=_json_or_none(row[5]),
    )
    if parent_id:
        session.spawning_call = _spawning_call(db, session)
    session.forked_from = _original(db, session)
    return session


def _json_or_none(data: Any) -> Any:
    with suppress(ValueError):
        return values.loads(data or b"null")
    return None


def _spawning_call(db: apsw.Connection, child: Session) -> str | None:
    sql = f"""SELECT CAST(data AS BLOB) FROM part WHERE message_id IN (
                  SELECT id FROM message WHERE session_id = ? AND time_created <= ?
                  ORDER BY time_created DESC LIMIT {LAST_MESSAGES})"""
    found = db.execute(sql, (child.parent_id, child.created)).fetchall()
    return rows.spawning_call((_json_or_none(data) for (data,) in found), child.id)


def _original(db: apsw.Connection, fork: Session) -> str | None:
    """The oldest session that has a message of the same millisecond as the fork's last copy."""
    sql = "SELECT max(time_created) FROM message WHERE session_id = ? AND time_created < ?"
    copied_at = db.execute(sql, (fork.id, fork.created)).get
    if not copied_at:
        return None
    sql = """SELECT s.id FROM session AS s WHERE s.time_created < ? AND EXISTS (
                 SELECT 1 FROM message WHERE session_id = s.id AND time_created = ?)
             ORDER BY s.directory IS NOT ?, s.time_created LIMIT 1"""
    return foreign.text(db.execute(sql, (fork.created, copied_at, fork.directory)).get)
