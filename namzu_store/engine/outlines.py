"""Keeps the outline of a session's log current, with the help of the index where that pays."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import apsw

from namzu_store import lazy
from namzu_store.engine.following import rewritten
from namzu_store.engine.home import Home
from namzu_store.engine.outline import Outline, RewrittenError
from namzu_store.engine.reading import SessionLog
from namzu_store.errors import DamagedDataError
from namzu_store.format.chain import START, Head
from namzu_store.index import mentions
from namzu_store.index.failures import IndexUnavailableError
from namzu_store.log.reader import LogFile

T = TypeVar("T")


def _indexed(db: apsw.Connection, path: str, log: LogFile) -> tuple[mentions.Stored | None, Head]:
    """What the index has of a log, and up to which line, if the log has only grown since."""
    row = db.execute(
        "SELECT file, cursor FROM _files JOIN _cursors USING (file) WHERE path = ?", (path,)
    ).fetchone()
    if row:
        cursor = lazy.module("namzu_store.index.build.derive").decode_cursor(row[1])
        head = cursor.state.head
        if cursor.has_mentions and (log.stamp == cursor.stamp or log.only_grew(cursor.stamp, head)):
            return mentions.Stored(db, row[0]), head
    return None, START


class Outlines:
    """Whatever the index lacks is read from the log, so a stale one costs time and no more."""

    def __init__(self, home: Home, session: SessionLog, start: Outline | None = None) -> None:
        self._home, self._session, self._outline = home, session, start
        self._use_index = start is None
        self._may_sync = True

    @property
    def log(self) -> LogFile:
        """As it was at the last `read`, and closed."""
        assert self._outline
        return self._outline.log

    def read(self, take: Callable[[Outline], T]) -> T:
        """Run `take` on the log as it is now. It must be done with the outline when it returns."""
        if self._outline is None:
            with self._session.opened() as log:
                self._use_index = log.stamp.size > mentions.READ_WHOLE_UP_TO
        if self._use_index:
            # An edit far up in a log that also grew is one that the index has not seen.
            with suppress(RewrittenError, DamagedDataError):
                if found := self._with_index(take):
                    return found[0]
            self._use_index = False
        with self._session.opened() as log:
            try:
                return take(self._current(log, None, START))
            except RewrittenError:
                raise rewritten(log.path) from None

    def _with_index(self, take: Callable[[Outline], T]) -> tuple[T] | None:
        index, path = self._home.index, self._home.relative(self._session.place.path)

        def attempt(db: apsw.Connection) -> tuple[T] | None:
            nonlocal path
            # The snapshot is taken first, so that it is never ahead of the open log.
            db.execute("BEGIN; SELECT 1 FROM _counters").fetchall()
            with self._session.opened() as log:
                path = self._home.relative(log.path)
                stored, head = _indexed(db, path, log)
                if self._may_sync and log.stamp.size - head.end > mentions.READ_WHOLE_UP_TO:
                    return None
                self._may_sync = False
                return (take(self._current(log, stored, head)),)

        found = index.peek(attempt)
        if found is None and self._may_sync:
            self._may_sync = False
            with suppress(IndexUnavailableError):
                index.check([path])
            found = index.peek(attempt)
        return found

    def _current(self, log: LogFile, stored: mentions.Stored | None, indexed: Head) -> Outline:
        outline = self._outline
        if outline and not outline.holds_for(log):
            outline.require_same_numbers(log)
            outline = None
        if outline is None or outline.indexed.end > indexed.end:
            outline = self._outline = Outline(log, indexed)
        outline.stored = stored
        outline.catch_up(log)
        return outline
