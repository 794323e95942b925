"""Titles that a source keeps apart from their sessions."""

from namzu_store.dialects import foreign
from namzu_store.engine.scope import Scope
from namzu_store.format import drafts
from namzu_store.transfer.importers.events import FallbackTitle
from namzu_store.transfer.recording.screen import Screen
from namzu_store.transfer.recording.stored import Survey
from namzu_store.transfer.recording.turns import TurnWriter

_WRITER_WAIT = 5.0


def record_title(scope: Scope, title: FallbackTitle, dry_run: bool) -> None:
    session_id, text = scope.tenant.session_id(title.ref), foreign.title(title.text)
    text = Screen(scope)(text, "title")
    place = scope.home.finder.locate(session_id)
    if dry_run or not text or place is None or place.cold:
        return
    with scope.home.journals.editing(session_id, _WRITER_WAIT) as journal:
        with journal.read() as log:
            survey = Survey(log)
        if survey.stored.title is None and not survey.stored.is_named:
            TurnWriter(journal, survey.stored, survey.state.updated_at).write(drafts.titled(text))
