"""A locked log that takes records by the turn rules. Every write of the library comes here."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

from namzu_store.errors import NamzuError, NotFoundError
from namzu_store.format import drafts, rules
from namzu_store.format.chain import Draft
from namzu_store.format.rules import NO_TURN, TurnMark
from namzu_store.format.state import State
from namzu_store.index.query import catalogue
from namzu_store.log import digests, disk, endings, hints, layout, scan
from namzu_store.log.appender import Appender, Tip
from namzu_store.log.endings import Ending
from namzu_store.log.reader import LogFile
from namzu_store.log.spills import Outbox
from namzu_store.engine.batches import Batch
from namzu_store.sessions.context import Context
from namzu_store.engine.finder import Place

CHECKED_WHOLE_UP_TO = 4 << 20
BRIEF_WAIT = 30.0
_REMEMBERED_ENDINGS = 20_000


class Journal:
    """Hold `lock` from looking at `mark` or building records until they are written.

    `setbacks` counts the failures that may have taken earlier records with them.
    """

    def __init__(self, context: Context, appender: Appender, tenant_id: str | None) -> None:
        self.context, self.appender, self.tenant_id = context, appender, tenant_id
        self.id, self.path = appender.session_id.lower(), appender.path
        self.spill = Outbox(appender.folder)
        self.setbacks = 0
        self._lock = threading.RLock()
        self._relative = context.relative(self.path)
        self._brief = False
        self._batch: Batch | None = None
        self._settled_at = 0

    @property
    def slug(self) -> str:
        return layout.slug_of(self._relative)

    @property
    def mark(self) -> TurnMark:
        return self.appender.tip.mark

    @property
    def lock(self) -> AbstractContextManager[object]:
        if self.appender.forked:  # the thread that held it may not have come along
            return threading.RLock()
        batch = self._batch
        return batch.lock if batch and batch.has_caller else self._lock

    @classmethod
    def create(cls, context: Context, path: str, session_id: str) -> "Journal":
        """A new log of the context's tenant. Nobody sees it until `publish`."""
        with disk.reporting("create", path):
            appender = Appender.create(path, session_id, durable=context.shared.durable)
        return cls(context, appender, context.tenant.id)

    def publish(self) -> None:
        """FileExistsError if there is a log of that name."""
        try:
            if layout.session_id_of(self.path):
                hints.leave(self.context.home, self.id, self.path)
            self.appender.publish()
            self.context.changed(self.path)
        except FileExistsError:
            raise
        except BaseException as error:
            self.context.changed(self.path)
            if isinstance(error, OSError):
                raise disk.failure("write to", self.path, error) from error
            raise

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
            if layout.SPAWN_INTENT in appender.seen.names:
                from namzu_store.operations import create

                create.undo_uncommitted(journal)
            return journal
        except BaseException as error:
            if appender:
                appender.close()
            if isinstance(error, FileNotFoundError) and not os.path.exists(place.path):
                raise NotFoundError(f"{place.path} is gone") from None
            if isinstance(error, OSError):
                raise disk.failure("open", place.path, error) from error
            raise

    @classmethod
    def _resumed(cls, context: Context, appender: Appender) -> "Journal":
        ending = context.shared.endings.pop(appender.path, None)
        if ending is None or ending.signature != scan.signature_of(appender.path):
            ending = _read_ending(context, appender.path)
        appender.session_id = ending.session_id
        appender.start_at(Tip(ending.head, ending.mark))
        journal = cls(context, appender, ending.tenant_id)
        journal._settled_at = ending.settled_at
        return journal

    def claim(self, *, lasting: bool) -> None:
        self._brief = not lasting
        with disk.reporting("write to", self.appender.folder):
            self.appender.claim(lasting=lasting)
        self.context.changed(self.path)

    def write(self, *records: Draft) -> None:
        """All or none, whatever is raised. Durable on return, unless in a batch."""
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
                appender.add(records, mark)
                if records[-1].turn_id:
                    self._settled_at = appender.tip.head.seq
                if not self._batch:
                    self._commit()
            except BaseException as error:
                self._after(error, self._flush if self._batch else self._commit)
                raise

    def _commit(self) -> None:
        self.appender.commit()
        self.context.index.writes.note(self._relative)

    def _flush(self) -> None:
        self.appender.flush()
        self.context.index.writes.note(self._relative)

    def _after(self, error: BaseException, finish: Callable[[], None]) -> None:
        """Report a failure of the disk. After Ctrl-C and the like, finish what was begun."""
        self.setbacks += 1
        if not isinstance(error, OSError | NamzuError):
            try:
                finish()
            except (OSError, NamzuError) as second:  # it was cut back instead
                with suppress(NamzuError):
                    self._after(second, finish)
            return
        failure = (
            disk.failure("write to", self.path, error) if isinstance(error, OSError) else error
        )
        if self._batch and self.appender.tip is self.appender.committed:
            self._batch.failure = failure  # the earlier calls of the batch went with it
        if failure is not error:
            raise failure from error

    def commit(self) -> None:
        """Make everything durable now, even inside a batch."""
        with self.lock:
            try:
                self._commit()
            except BaseException as error:
                self._after(error, self._commit)
                raise

    def disown_turn(self) -> None:
        """Take the running turn as interrupted: nobody is left to end it."""
        self.appender.add((), TurnMark("interrupted", self.mark.id))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Other threads wait, so that no call of theirs returns before it is durable."""
        if self._batch and self._batch.has_caller:
            yield
            return
        with self.lock:
            batch = Batch()
            try:  # twice, since Ctrl-C can cut out one
                try:
                    self._batch = batch
                    self.context.shared.batching.add(self)
                    yield
                finally:
                    self._end(batch)
            except BaseException:
                self._end(batch)
                raise
            finally:
                if batch.failure:
                    raise batch.failure

    def _end(self, batch: Batch) -> None:
        with threading.RLock() if self.appender.forked else batch.lock:
            try:
                self.commit()
            finally:
                self.context.shared.batching.discard(self)
                self._batch, batch.is_open = None, False

    def flush_own_batch(self) -> None:
        """Let the caller read what it wrote in a batch that is still open."""
        batch = self._batch
        if batch and batch.has_caller and not self.appender.closed:
            with batch.lock:
                try:
                    self._flush()
                except BaseException as error:
                    self._after(error, self._flush)
                    raise

    def fact(self, kind: str, data: Mapping[str, object]) -> Draft:
        return drafts.fact(kind, self.tenant_id, data)

    def digest(self) -> digests.Digest:
        """What the log says now. The first call in a process reads all of it."""
        self.appender.require_open()
        self.flush_own_batch()
        with disk.reporting("read", self.path):
            return digests.of(self.path).whole()

    def state(self) -> State:
        return self.digest().state

    @contextmanager
    def read(self) -> Iterator[LogFile]:
        self.flush_own_batch()
        with disk.reporting("read", self.path), LogFile(self.path) as log:
            yield log

    def _remember_ending(self) -> None:
        """Saves the next writer from reading what this one knows."""
        appender, known = self.appender, self.context.shared.endings
        if self.mark.phase != "running" and (signature := appender.signature()):
            tip, identity = appender.committed, (appender.session_id, self.tenant_id)
            ending = Ending(signature, *identity, tip.head, tip.mark, self._settled_at)
            ending = endings.leave_hint(self.path, ending)
            if self._brief and self.mark == NO_TURN:
                if len(known) > _REMEMBERED_ENDINGS:
                    known.clear()
                known[self.path] = ending

    def close(self) -> None:
        """It can be called again, also after it was interrupted."""
        with self.lock:
            try:
                if not self.appender.closed:
                    if self.appender.tip is not self.appender.committed:
                        self.commit()
                    self._remember_ending()
                self.appender.close()
            except BaseException:
                self.appender.close()
                raise


def _read_ending(context: Context, path: str) -> Ending:
    """Of a long log only the end is read, though the index may know of a break further up."""
    with LogFile(path) as log:
        name, signature = context.relative(path), log.stamp.signature
        if log.stamp.size <= CHECKED_WHOLE_UP_TO:
            digests.of(path).whole()
        elif context.index.peek(lambda db: catalogue.damaged_signature(db, name)) == signature:
            raise log.first_damage()
        return endings.read(log)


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
        journal.close()
    except BaseException:
        journal.close()
        raise
