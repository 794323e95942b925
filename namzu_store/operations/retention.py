"""Chooses old and surplus sessions, and archives them."""

from collections import Counter
from contextlib import suppress

from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.errors import RefusedError, SessionBusyError, WorkspaceError, warn
from namzu_store.index.query import listing
from namzu_store.index.query.filters import Filter
from namzu_store.log import disk, lease
from namzu_store.model import Session
from namzu_store.operations import archive


def retain(
    scope: Scope, folder: str | None, idle_since: str, keep_per_project: int | None
) -> list[Session]:
    """With no folder, nothing is changed."""
    home, wanted = scope.home, Filter(tenant_id=scope.tenant.id)
    home.enter()
    home.index.catch_up()
    seen, chosen = Counter[str](), []
    for session in home.query(lambda db: listing.page(db, home.path, wanted, None, None)):
        seen[session.project] += session.status != "archived"
        surplus = keep_per_project is not None and seen[session.project] > keep_per_project
        due = surplus or session.updated_at < idle_since
        if due and session.status in archive.AT_REST and not session.damaged:
            with suppress(SessionBusyError, RefusedError, WorkspaceError):  # it is left
                _retire(home, session, folder)
                chosen.append(session)
    return chosen


def _retire(home: Home, session: Session, folder: str | None) -> None:
    log = f"{home.path}/{session.log_path}"
    with disk.reporting("read", log):
        lease.require_no_writer(log)
        try:
            archive.require_no_child_at_work(home, log)
        except SessionBusyError as error:
            warn(f"session {session.id} is due, but stays while a child is open: {error}")
            raise
    if folder:
        archive.put(home, session.id, folder)
    elif session.workspace:
        home.workspaces.require_clean(session.workspace)
