"""Weeks of made-up work, for people with no logs yet."""

from datetime import UTC, datetime

from namzu_store.api.queries import scope_of
from namzu_store.api.store import Store
from namzu_store.demo import own_agent, rounding_bug, routine
from namzu_store.transfer.recording.sessions import SessionImport


def fill(store: Store) -> str:
    """Returns the id of the session that has the most to show.

    Most sessions are recorded as an import's are, since only those can lie in the past.
    """
    now = datetime.now(UTC)
    showcase = rounding_bug.script(now)
    for script in [*routine.scripts(now), showcase]:
        for session in script.sessions():
            SessionImport(scope_of(store), session, "demo", []).run(dry_run=False, restore=False)
    own_agent.write(store)
    with store.resume(store.id_for(showcase.ref)) as writer:
        writer.tag("billing")
    return writer.id
