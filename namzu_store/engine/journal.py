"""A locked log that takes records by the turn rules. Every write of the library comes here."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

from namzu_store import waiting
from namzu_store.engine.batches import Batch
from namzu_store.engine.finder import Place
from namzu_store.errors import NamzuError
from namzu_store.format import drafts, rules
from namzu_store.format.chain import Draft
from namzu_store.format.rules import NO_TURN, TurnMark
from namzu_store.format.state import State
from namzu_store.index import writes
from namzu_store.log import digests, disk, endings, hints, layout
from namzu_store.log.appender import Appender
from namzu_store.log.endings import Ending
from namzu_store.log.reader import LogFile
from namzu_store.log.spills import Outbox


class Journal:
    """Hold `lock` from looking at `mark` or building records until they are written.

    It is in `batching` while it has a batch open. `on_close` gets what the next writer needs.
    `setbacks` counts the failures that may have taken earlier records with them.
    """

    def __init__(
        self,
        home: str,
        appender: Appender,
        tenant_id: str | None,
        batching: set["Journal"],
        on_close: Callable[[str, Ending], None],
        settled_at: int = 0,
    ) -> None:
        self.appender, self.tenant_id = appender, tenant_id
        self.id, self.path = appender.session_id.lower(), appender.path
        self.spill = Outbox(appender.folder)
        self.setbacks = 0
        self.home, self._relative = home, layout.relative(home, self.path)
        self._writes, self._batching, self._on_close = writes.of(home), batching, on_close
        self._lock = threading.RLock()
        self._batch: Batch | None = None
        self._settled_at = settled_at

    @property
    def place(self) -> Place:
        return Place(self.id, self.path, layout.slug_of(self._relative))

    @property
    def mark(self) -> TurnMark:
        return self.appender.tip.mark

    @property
    def lock(self) -> AbstractContextManager[object]:
        if self.appender.forked:  # the thread that held it may not have come along
            return threading.RLock()
        batch = self._batch
        return batch.lock if batch and batch.has_caller else self._lock

    def publish(self) -> None:
        """FileExistsError if there is a log of that name."""
        try:
            if layout.session_id_of(self.path):
                hints.leave(self.home, self.id, self.path)
            self.appender.publish()
            self._writes.note(self._relative)
        except FileExistsError:
            raise
        except BaseException as error:
            self._writes.note(self._relative)
            if isinstance(error, OSError):
                raise disk.failure("write to", self.path, error) from error
            raise

    def take_lease(self, *, lasting: bool) -> None:
        before = self.appender.tip
        with disk.reporting("write to", self.appender.folder):
            self.appender.take_over(lasting=lasting)
        if self.appender.tip is not before:  # it healed a torn tail
            self._changed()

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
                waiting.has_changed_something()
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
        self._changed()

    def _flush(self) -> None:
        self.appender.flush()
        self._changed()

    def _changed(self) -> None:
        if self.appender.is_published:
            self._writes.note(self._relative)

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

    def take_back(self) -> None:
        """Undo what the open batch has written."""
        appender = self.appender
        self.spill.waiting.clear()
        if not appender.closed and appender.tip is not appender.committed:
            self.setbacks += 1
            appender.cut_back()
            self._changed()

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
                    self._batching.add(self)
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
                self._batching.discard(self)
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
        appender = self.appender
        if self.mark.phase != "running" and (signature := appender.signature()):
            tip, identity = appender.committed, (appender.session_id, self.tenant_id)
            ending = Ending(signature, *identity, tip.head, tip.mark, self._settled_at)
            ending = endings.leave_hint(self.path, ending)
            if self.mark == NO_TURN:
                self._on_close(self.path, ending)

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
