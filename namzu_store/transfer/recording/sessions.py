"""Brings one session's log up to its source: anew, by appending, or by replacing it."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import msgspec

from namzu_store import values
from namzu_store.engine import family, reading
from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError, RefusedError
from namzu_store.format.chain import Head
from namzu_store.format.lineage import Claim
from namzu_store.format.state import Traits
from namzu_store.log import deletions
from namzu_store.log.reader import LogFile
from namzu_store.model import Attribution, Edge, Problem
from namzu_store.operations import create, replace
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import Event, Message, SourceSession
from namzu_store.transfer.recording import bookmarks
from namzu_store.transfer.recording.bookmarks import Bookmark
from namzu_store.transfer.recording.recorder import Recorder
from namzu_store.transfer.recording.screen import Screen
from namzu_store.transfer.recording.stored import REVISION, Survey
from namzu_store.workspaces import checkouts

_WRITER_WAIT = 5.0


class Recorded(NamedTuple):
    outcome: Literal["added", "updated", "unchanged", "deleted"]
    messages: int = 0
    unknown: Mapping[str, int] = {}


class SessionImport:
    """`source` names the file in problems."""

    def __init__(
        self, scope: Scope, session: SourceSession, source: str, problems: list[Problem]
    ) -> None:
        self._scope, self._session, self._source, self._problems = scope, session, source, problems
        self._screen = Screen(scope)
        self.id = scope.tenant.session_id(session.ref)
        self._bookmark: tuple[str, Head, Bookmark | None] | None = None

    def run(self, *, dry_run: bool, restore: bool) -> Recorded:
        """With `restore`, also if the user has deleted the session."""
        home = self._scope.home
        place = home.finder.locate(self.id)
        if place is None:
            if self._was_deleted() and not restore:
                return Recorded("deleted")
            recorder = self._record(None, Survey())[0] if dry_run else self._create()
            if restore and not dry_run:
                deletions.unmark(home.path, self.id)
            return Recorded("added", len(recorder.written), recorder.unknown)
        if place.cold:
            return self._require_nothing_new(place)
        if dry_run:
            with reading.SessionLog(home.finder, place).opened() as log:
                survey = Survey(log)
            recorder, _ = self._record(None, survey)
            is_outdated = survey.state.traits.imported < REVISION and survey.is_replaceable
            return _grown(recorder)._replace(outcome="updated") if is_outdated else _grown(recorder)
        has_writer = (own := home.journals.of_writers.get(self.id)) and not own.appender.closed
        with home.journals.editing(self.id, _WRITER_WAIT) as journal:
            resumed = None if restore else self._resume(journal, may_replace=not has_writer)
            return resumed or self._compare(journal, may_replace=not has_writer)

    def save_bookmark(self, *, may_wait: bool = False) -> None:
        """Only once its whole unit is recorded: the lines that it passes may hold sub-agents."""
        if self._bookmark:
            log, head, bookmark = self._bookmark
            if may_wait and bookmarks.can_wait(head):
                return
            is_clean = bookmark and not self._screen.finds_in(bookmark.source_state)
            bookmarks.save(log, head, bookmark if is_clean else None)

    def _was_deleted(self) -> bool:
        """A sub-agent that came after its parent was deleted goes the same way."""
        home, parent = self._scope.home, self._session.parent
        parent_id = self._scope.tenant.session_id(parent.ref) if parent else None
        with home.lock.between_moves():  # a delete leaves its marks last
            if deletions.is_marked(home.path, self.id):
                return True
        if parent_id is None or not deletions.is_marked(home.path, parent_id):
            return False
        return home.finder.locate(parent_id) is None

    def _require_nothing_new(self, place: Place) -> Recorded:
        tombstone = family.read(place).state.tombstone
        last = tombstone.updated_at if tombstone else ""
        if any(isinstance(event, Message) and event.at > last for event in self._session.events()):
            message = f"session {self.id} is in cold storage; restore it to import what is new"
            raise RefusedError(message, reason="archived")
        return Recorded("unchanged")

    def _record(
        self,
        journal: Journal | None,
        survey: Survey,
        given: Iterable[Event] | None = None,
        position: bookmarks.Position | None = None,
    ) -> tuple[Recorder, Bookmark | None]:
        recorder = Recorder(
            journal, survey, self._scope.tenant, self._session, self._screen, position
        )
        for event in self._session.events() if given is None else given:
            try:
                recorder.take(event)
            except InvalidInputError as error:
                why = f"a record of {getattr(event, 'at', '?')}: {error}"
                files.report(self._problems, self._source, None, why)
        return recorder, recorder.finish()

    def _opening(self) -> create.NewSession:
        session, id_of = self._session, self._scope.tenant.session_id
        traits = Traits(imported=REVISION)
        folder = os.path.realpath(session.cwd.replace("\0", "")) if session.cwd[:1] == "/" else ""
        main = checkouts.main_checkout(folder)
        if not f"{folder}/".startswith(f"{main}/"):  # once it is removed, nothing will say so
            traits.checkout = values.scrub(main)
        if session.parent:
            fields = msgspec.structs.asdict(session.parent)
            fields["description"] = self._screen(fields["description"], "description")
            traits.claim = Claim(Edge(id_of(fields.pop("ref")), **fields))
        if session.forked_from:
            traits.forked_from = Attribution(id_of(session.forked_from), session.at, 0)
        refs = session.ref, *session.more_refs
        return create.NewSession(
            id=self.id,
            cwd=session.cwd,
            agent=session.agent,
            refs=refs,
            traits=traits,
            at=session.at,
        )

    def _create(self) -> Recorder:
        """The session appears only when it is whole."""
        new, thread = self._opening(), self._session.thread
        new.was_looked_for = True
        with create.root(self._scope, new, thread, writer=False) as journal, journal.batch():
            recorder, bookmark = self._record(journal, Survey())
        self._bookmark = journal.path, journal.appender.head, bookmark
        return recorder

    def _resume(self, journal: Journal, *, may_replace: bool) -> Recorded | None:
        resume = self._session.resume
        last = bookmarks.load(journal.path, journal.appender.head) if resume else None
        given = resume(last.source_state) if resume and last else None
        if last is None or given is None:
            return None
        survey = Survey()
        survey.stored = last.stored
        with journal.batch():
            recorder, bookmark = self._record(journal, survey, given, last.position)
        self._bookmark = journal.path, journal.appender.head, bookmark
        is_wrong = may_replace and recorder.lacks_ending
        return self._corrected(journal, recorder) if is_wrong else _grown(recorder)

    def _compare(self, journal: Journal, *, may_replace: bool) -> Recorded:
        with journal.read() as log:
            survey = Survey(log)
            may_replace &= survey.is_replaceable
            is_wasteful = survey.outdated_bytes > max(log.stamp.size // 3, 64 << 10)
            if may_replace and (survey.stored.revision < REVISION or is_wasteful):
                if replaced := self._replace(journal, log, survey):
                    return replaced
                may_replace = False
        with journal.batch():
            recorder, bookmark = self._record(journal, survey)
        self._bookmark = journal.path, journal.appender.head, bookmark
        is_wrong = may_replace and (recorder.lacks_context or recorder.lacks_ending)
        return self._corrected(journal, recorder) if is_wrong else _grown(recorder)

    def _corrected(self, journal: Journal, recorder: Recorder) -> Recorded:
        """For what no further record can put right."""
        with journal.read() as log:
            survey = Survey(log)
            if survey.is_replaceable and (replaced := self._replace(journal, log, survey)):
                return replaced._replace(messages=len(recorder.written))
        return _grown(recorder)

    def _replace(self, old: Journal, log: LogFile, survey: Survey) -> Recorded | None:
        """Write the log anew, with the user's additions, unless the source has lost a message."""
        fresh = Survey()
        fresh.stored.is_named = survey.stored.is_named
        with replace.Replacement(self._scope, old, self._opening(), survey.state) as new:
            with new.journal.batch():
                recorder, bookmark = self._record(new.journal, fresh)
                new.copy(log, survey.additions, recorder.at)
            for message_id, (record_id, at) in survey.messages.items():
                now_id, now_at = recorder.written.get(message_id, ("", ""))
                if now_id != record_id and now_at < at:
                    return None
            new.swap()
        self._bookmark = old.path, new.journal.appender.head, bookmark
        added = recorder.written.keys() - survey.messages.keys()
        return Recorded("updated", len(added), recorder.unknown)


def _grown(recorder: Recorder) -> Recorded:
    outcome: Literal["updated", "unchanged"] = "updated" if recorder.changed else "unchanged"
    return Recorded(outcome, len(recorder.written), recorder.unknown)
