import pytest

from namzu_store import ExternalRef
from namzu_store.api.queries import scope_of
from namzu_store.transfer.importers.events import SourceSession
from namzu_store.transfer.recording.sessions import SessionImport
from tests.transcripts import moment


@pytest.fixture
def record(store):
    """Imports events as a source would give them; returns the session's id and the outcome."""

    def run(events, name="s", **more):
        ref = ExternalRef("codex", name)
        given = {"cwd": "/shop", "at": moment(0), "agent": "codex"} | more
        session = SourceSession(ref=ref, events=lambda: events, **given)
        job = SessionImport(scope_of(store), session, "file", problems := [])
        outcome = job.run(dry_run=False, restore=False).outcome
        job.save_bookmark()
        assert problems == []
        return job.id, outcome

    return run
