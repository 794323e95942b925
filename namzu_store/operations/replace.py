"""Writes a session's log anew beside the old one, and swaps it in at one point."""

from collections.abc import Iterable
from typing import Self

from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.format import chain
from namzu_store.format.state import State
from namzu_store.log import disk
from namzu_store.log.reader import LogFile
from namzu_store.operations import create


class Replacement:
    """Fill `journal` in a `with` block. Unless `swap` is called, the old log stays as it is.

    The session keeps the project and thread that `state`, the old log's, gives it.
    """

    def __init__(self, scope: Scope, old: Journal, new: create.NewSession, state: State) -> None:
        self._scope, self._old, self._new = scope, old, new
        new.path, new.cwd = old.path, state.cwd or new.cwd
        new.thread_id, new.traits.thread = state.thread_id, state.traits.thread

    def __enter__(self) -> Self:
        project = ProjectLog(self._scope, self._old.place.slug)
        self.journal = create.begin(self._scope, project, self._new, writer=False)
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.close()

    def copy(self, log: LogFile, offsets: Iterable[int], not_before: str) -> None:
        """Take over records that belong to no turn, and name no line."""
        for offset in offsets:
            record = chain.draft_of(log.fields_at(offset))
            record.ts = max(record.ts or "", not_before)  # the last one is the session's time
            self.journal.write(record)

    def swap(self) -> None:
        home, path = self._scope.home, self._old.path
        with home.lock.shared(), disk.reporting("replace", path):
            self._old.appender.ready()  # the lease keeps the SDK out
            home.changing(path, lambda: self.journal.appender.publish(replacing=True))
