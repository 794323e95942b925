"""A locked log that takes records by the turn rules. Every write of the library comes here."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from namzu_store.errors import NamzuError, NotFoundError
from namzu_store.format import drafts, rules
from namzu_store.format.chain import START, Draft, Head
from namzu_store.format.rules import NO_TURN, TurnMark
from namzu_store.format.state import State
from namzu_store.index import catalogue
from namzu_store.log import digests, disk, layout, scan
from namzu_store.log.appender import Appender
from namzu_store.log.reader import LogFile
from namzu_store.log.spills import Outbox
from namzu_store.sessions.context import Context, Place

CHECKED_WHOLE_UP_TO = 4 << 20
BRIEF_WAIT = 30.0
_REMEMBERED_ENDINGS = 20_000


class Ending(NamedTuple):
    """What a writer must know of a log to go on with it."""

    signature: int
    session_id: str
    tenant_id: str | None
    head: Head
    mark: TurnMark


class Journal:
    """Hold `lock` from looking at `mark` or building records until they are written."""

    def __init__(self, context: Context, appender: Appender, tenant_id: str | None) -> None:
        self.context, self.appender, self.tenant_id = context, appender, tenant_id
        self.id, self.path = appender.session_id.lower(), appender.path
        self.lock = threading.RLock()
        self.spill = Outbox(appender.folder)
        self.mark = self.committed_mark = NO_TURN
        self._relative = context.relative(self.path)
        self._brief = False
        self._batches = 0
        self._batch_failure: BaseException | None = None

    @property
    def slug(self) -> str:
        return layout.slug_of(self._relative)

    @classmethod
    def create(cls, context: Context, path: str, session_id: str) -> "Journal":
        """A new log of the context's tenant. Nobody sees it until `publish`."""
        with disk.reporting("create", path):
            appender = Appender.create(path, session_id, durable=context.shared.durable)
        return cls(context, appender, context.tenant.id)

    def publish(self) -> None:
        with self._failing():
            self.appender.publish()
        self.context.changed(self.path)

    @classmethod
    def open(cls, context: Context, given: str, wait: float = 0) -> "Journal":
        """Locks a session and changes nothing; the lease is taken with the first write."""
        while True:
            place = context.require(given).warm()
            try:
                return cls.at(context, place, wait)
            except NotFoundError:
                continue  # it was moved or deleted while we waited

    @classmethod
    def at(cls, context: Context, place: Place, wait: float) -> "Journal":
        appender = None
        try:
            durable = context.shared.durable
            appender = Appender.open(place.path, place.id, durable=durable, wait=wait)
            # A delete or move that found this log free is over once we have passed here.
            with context.structure(shared=True) as files_moved:
                if files_moved:
                    raise NotFoundError(f"{place.path} may have moved")
                journal = cls._resumed(context, appender)
            if layout.BIRTHS in appender.seen.names:
                from namzu_store.sessions import births

                births.undo_uncommitted(journal)
        except BaseException as error:
            if appender:
                appender.close()
            if isinstance(error, FileNotFoundError) and not os.path.exists(place.path):
                raise NotFoundError(f"{place.path} is gone") from None
            if isinstance(error, OSError):
                raise disk.failure("open", place.path, error) from error
            raise
        return journal

    @classmethod
    def _resumed(cls, context: Context, appender: Appender) -> "Journal":
        ending = context.shared.endings.pop(appender.path, None)
        if ending is None or ending.signature != scan.signature_of(appender.path):
            ending = _read_ending(context, appender.path)
        appender.session_id = ending.session_id
        appender.start_at(ending.head)
        journal = cls(context, appender, ending.tenant_id)
        journal.mark = journal.committed_mark = ending.mark
        return journal

    def claim(self, *, lasting: bool) -> None:
        self._brief = not lasting
        with disk.reporting("write to", self.appender.folder):
            self.appender.claim(lasting=lasting)
        self.context.changed(self.path)

    def write(self, *records: Draft) -> None:
        """Durable on return, unless in a batch."""
        with self.lock:
            mark, appender = self.mark, self.appender
            try:
                for record in records:
                    mark = rules.after(mark, record.type, record.turn_id)
            except NamzuError:
                self.spill.waiting.clear()
                appender.require_open()
                raise
            try:
                appender.ready()
                if self.spill.waiting:
                    self.spill.write(durable=appender.durable)
                appender.add(records)
                self.mark = mark
                if not self._batches:
                    self._commit()
            except BaseException as error:
                raise self._failed(error) from error.__cause__

    def _commit(self) -> None:
        self.appender.commit()
        self.committed_mark = self.mark
        self.context.index.writes.note(self._relative)

    def _failed(self, error: BaseException) -> BaseException:
        if isinstance(error, OSError) and not isinstance(error, FileExistsError):
            cause, error = error, disk.failure("write to", self.path, error)
            error.__cause__ = cause
        if self.appender.head is self.appender.committed:
            self.mark = self.committed_mark
            if self._batches:  # the earlier calls of the batch went with it
                self._batch_failure = error
        return error

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            raise self._failed(error) from error.__cause__

    def commit(self) -> None:
        """Make everything durable now, even inside a batch."""
        with self.lock, self._failing():
            self._commit()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Other threads wait, so that no call of theirs returns before it is durable."""
        with self.lock:
            self._batches += 1
            self.context.shared.batching.add(self)
            try:
                yield
            finally:
                self._batches -= 1
                if not self._batches:
                    self.context.shared.batching.discard(self)
                    failure, self._batch_failure = self._batch_failure, None
                    self.commit()
                    if failure:
                        raise failure

    def flush_if_free(self) -> None:
        if self.lock.acquire(blocking=False):
            try:
                if self._batches and not self.appender.closed:
                    with self._failing():
                        self.appender.flush()
                    self.context.changed(self.path)
            finally:
                self.lock.release()

    def fact(self, kind: str, data: Mapping[str, object]) -> Draft:
        return drafts.fact(kind, self.tenant_id, data)

    def digest(self) -> digests.Digest:
        """What the log says now. The first call in a process reads all of it."""
        self.appender.require_open()
        self.flush_if_free()
        with disk.reporting("read", self.path):
            return digests.of(self.path).whole()

    def state(self) -> State:
        return self.digest().state

    def read(self) -> LogFile:
        self.flush_if_free()
        with disk.reporting("read", self.path):
            return LogFile(self.path)

    def _remember_ending(self) -> None:
        """Saves a brief writer's successor from reading what this one knows."""
        appender, endings = self.appender, self.context.shared.endings
        if self._brief and self.mark == NO_TURN and (signature := appender.signature()):
            if len(endings) > _REMEMBERED_ENDINGS:
                endings.clear()
            identity = appender.session_id, self.tenant_id
            endings[self.path] = Ending(signature, *identity, appender.committed, NO_TURN)

    def close(self) -> None:
        with self.lock:
            try:
                if self._batches and not self.appender.closed:
                    self.commit()
                self._remember_ending()
            finally:
                if self.context.shared.journals.get(self.id) is self:
                    del self.context.shared.journals[self.id]
                self.appender.close()


def _read_ending(context: Context, path: str) -> Ending:
    """Of a long log only the end is read, though the index may know of a break further up."""
    with LogFile(path) as log:
        name, signature = context.relative(path), log.stamp.signature
        if log.stamp.size <= CHECKED_WHOLE_UP_TO:
            digests.of(path).whole()
        elif context.index.peek(lambda db: catalogue.damaged_signature(db, name)) == signature:
            raise log.first_damage()
        start, (last, head) = log.start(), next(log.backwards(), (None, START))
        ends_at = last.prev.offset + last.prev.length if last and last.prev else 0
        if start is None or last is None or ends_at != head.offset:
            raise log.first_damage()
        mark = rules.mark_from_end(record for record, _ in log.backwards())
    return Ending(
        signature, start.session_id, start.tenant_id and start.tenant_id.lower(), head, mark
    )


@contextmanager
def editing(context: Context, given: str, wait: float = BRIEF_WAIT) -> Iterator[Journal]:
    """A session's journal for one operation: this store's own open one, if it has one."""
    journal = context.shared.journals.get(context.require(given).id)
    if journal:
        with journal.lock:
            if not journal.appender.closed:
                yield journal
                return
    journal = Journal.open(context, given, wait)
    try:
        yield journal
    finally:
        journal.close()
