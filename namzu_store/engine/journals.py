"""Opens journals, and knows which of them this store has open."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from namzu_store.engine.finder import Finder, Place
from namzu_store.engine.home_lock import HomeLock
from namzu_store.engine.journal import Journal
from namzu_store.errors import NotFoundError
from namzu_store.index.keeper import Index
from namzu_store.index.query import catalogue
from namzu_store.log import digests, disk, endings, layout, scan
from namzu_store.log.appender import Appender, Tip
from namzu_store.log.endings import Ending
from namzu_store.log.reader import LogFile

CHECKED_WHOLE_UP_TO = 4 << 20
BRIEF_WAIT = 30.0
_REMEMBERED_ENDINGS = 20_000


class Journals:
    """`of_writers` are those that operations borrow, since a log has one writer."""

    def __init__(
        self,
        index: Index,
        finder: Finder,
        lock: HomeLock,
        undo_spawns: Callable[[Journal], None],
        *,
        durable: bool,
    ) -> None:
        self._home, self._durable = index.home, durable
        self._index, self._finder, self._lock, self._undo_spawns = index, finder, lock, undo_spawns
        self._endings: dict[str, Ending] = {}
        self._batching: set[Journal] = set()
        self.borrowed: weakref.WeakSet[Journal] = weakref.WeakSet()  # Ctrl-C can strand one
        self.of_writers: weakref.WeakValueDictionary[str, Journal] = weakref.WeakValueDictionary()

    def flush_own_batches(self) -> None:
        for journal in tuple(self._batching):
            journal.flush_own_batch()

    def create(self, path: str, session_id: str, tenant_id: str | None) -> Journal:
        """A new log. Nobody sees it until `publish`, and its next writer checks it whole."""
        with disk.reporting("create", path):
            appender = Appender.create(path, session_id, durable=self._durable)
        return Journal(self._home, appender, tenant_id, self._batching, lambda *_: None)

    def open(self, session_id: str, wait: float = 0) -> Journal:
        """Lock a session and change nothing; the lease is taken with the first write."""
        while place := self._finder.locate(session_id):
            try:
                return self.at(place.warm(), wait)
            except NotFoundError:
                continue  # it was moved or deleted while we waited
        raise NotFoundError(f"no session {session_id!r:.80} in {self._home}")

    def at(self, place: Place, wait: float) -> Journal:
        appender = None
        try:
            appender = Appender.open(place.path, place.id, durable=self._durable, wait=wait)
            # A delete or move that found this log free is over once we have passed here.
            with self._lock.shared(appender.close) as files_moved:
                if files_moved:
                    raise NotFoundError(f"{place.path} may have moved")
                journal = self._resumed(appender)
            if layout.SPAWN_INTENT in appender.seen.names:
                self._undo_spawns(journal)
            return journal
        except BaseException as error:
            if appender:
                appender.close()
            if isinstance(error, FileNotFoundError) and not os.path.exists(place.path):
                raise NotFoundError(f"{place.path} is gone") from None
            if isinstance(error, OSError):
                raise disk.failure("open", place.path, error) from error
            raise

    def of_annotations(self, session_id: str, path: str) -> Journal:
        """Call under the home's lock. Whoever holds this log lets go of it after one write."""
        appender = None
        try:
            with disk.reporting("open", path):
                appender = Appender.open(path, session_id, durable=self._durable, wait=BRIEF_WAIT)
                state = digests.of(path).whole().state
            appender.start_at(Tip(state.head))
            shared = self._batching, self._remember
            return Journal(self._home, appender, state.tenant_id, *shared, state.head.seq)
        except BaseException:
            if appender:
                appender.close()
            raise

    @contextmanager
    def editing(self, session_id: str, wait: float = BRIEF_WAIT) -> Iterator[Journal]:
        """A session's journal for one operation: this store's own open one, if it has one."""
        if journal := self.of_writers.get(session_id):
            with journal.lock:
                if not journal.appender.closed:
                    yield journal
                    return
        opened = None
        try:
            opened = self.open(session_id, wait)
            self.borrowed.add(opened)
            yield opened
            opened.close()
        except BaseException:
            if opened:
                opened.close()
            raise

    def _resumed(self, appender: Appender) -> Journal:
        ending = self._endings.pop(appender.path, None)
        if ending is None or ending.signature != scan.signature_of(appender.path):
            ending = self._read_ending(appender.path, ending)
        appender.session_id = ending.session_id
        appender.start_at(Tip(ending.head, ending.mark))
        shared = self._batching, self._remember
        return Journal(self._home, appender, ending.tenant_id, *shared, ending.settled_at)

    def _read_ending(self, path: str, outdated: Ending | None) -> Ending:
        """Only what is new, or a long log's end, is read. The index may know of an older break."""
        with LogFile(path) as log:
            name, signature = layout.relative(self._home, path), log.stamp.signature
            if self._index.peek(lambda db: catalogue.damaged_signature(db, name)) == signature:
                raise log.first_damage()
            if outdated and log.stamp.size <= outdated.head.end:  # it changed, and did not grow
                digests.forget(path)
            if log.stamp.size <= CHECKED_WHOLE_UP_TO:
                digests.of(path).whole()
            return endings.read(log)

    def _remember(self, path: str, ending: Ending) -> None:
        if len(self._endings) > _REMEMBERED_ENDINGS:
            self._endings.clear()
        self._endings[path] = ending
