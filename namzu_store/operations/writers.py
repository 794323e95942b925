"""Gets a writer: for a new session, an existing one, or whichever a reference has."""

from contextlib import suppress
from functools import partial
from typing import Any

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.engine.home import Home
from namzu_store.engine.project_log import real_cwd
from namzu_store.engine.scope import Scope
from namzu_store.engine.writer import Writer
from namzu_store.errors import NotFoundError, RefusedError
from namzu_store.format import ids
from namzu_store.format.state import Traits
from namzu_store.log import disk, layout, projects
from namzu_store.model import Actor, ExternalRef, WorkspaceSpec
from namzu_store.operations import create, references, spawn


def of_new_session(
    scope: Scope,
    cwd: str,
    title: str | None,
    ref: ExternalRef | None,
    *,
    tags: tuple[str, ...] = (),
    thread: str | None = None,
    actor: Actor | None = None,
    agent: str = "agent",
    workspace: WorkspaceSpec | None = None,
    metadata: dict[str, Any] | None = None,
    was_looked_for: bool = False,
) -> Writer:
    home, tenant = scope
    home.enter()
    new = create.NewSession(
        id=tenant.session_id(ref) if ref else ids.new_id(),
        cwd=real_cwd(cwd),
        agent=agent,
        title=title,
        refs=(ref,) if ref else (),
        traits=Traits(tags=tags, actor=actor),
        metadata=metadata or {},
        was_looked_for=was_looked_for,
    )
    if workspace:
        if ref and home.finder.locate(new.id):
            raise create.exists(new.id)
        with disk.reporting("look for a project in", home.path):
            found = projects.find(home.path, new.cwd, tenant.id)
        slug = found.slug if found else layout.slugs(new.cwd, tenant.id)[0]
        new.traits.workspace = home.workspaces.plan(workspace, slug, new.cwd, new.id, None)
    journal = None
    try:
        with create.root(scope, new, thread, writer=True) as journal:
            pass
        return Writer(home, journal)
    except BaseException:
        if journal:
            journal.close()
        raise


def of_session(home: Home, session_id: str, wait: float, *, brief: bool = False) -> Writer:
    journal = home.journals.open(session_id, wait)
    try:
        journal.take_lease(lasting=not brief)
        inherits_a_turn = journal.mark.id is not None
        return Writer(
            home, journal, partial(spawn.end_if_resumed, home) if inherits_a_turn else None
        )
    except BaseException:
        journal.close()
        raise


def of_reference(
    scope: Scope,
    ref: ExternalRef,
    cwd: str,
    title: str | None,
    wait: float,
    metadata: dict[str, Any] | None = None,
) -> Writer:
    home, tenant = scope
    home.enter()
    while True:
        place = home.finder.locate(tenant.session_id(ref))
        if session_id := place.id if place else references.holder(scope, ref):
            with suppress(NotFoundError):
                return of_session(home, scope.require(session_id).id, wait)
        try:
            named = None if title is None else values.label(title, "a title", text.MAX_TITLE)
            return of_new_session(scope, cwd, named, ref, metadata=metadata, was_looked_for=True)
        except RefusedError as error:
            if error.reason != "exists":
                raise
