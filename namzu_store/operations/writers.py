"""Gets a writer: for a new session, an existing one, or whichever a reference has."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from namzu_store import values
from namzu_store.errors import NotFoundError, RefusedError
from namzu_store.format import ids
from namzu_store.format.state import Traits, ref_key
from namzu_store.index.query import listing
from namzu_store.log import digests, disk, layout, projects, scan
from namzu_store.model import Actor, ExternalRef, WorkspaceSpec
from namzu_store.api import arguments
from namzu_store.operations import create
from namzu_store.sessions.context import Context
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import PathLike, real_cwd
from namzu_store.api.writer import SessionWriter

Claimant = tuple[str, str, str | None, bool]


def create(
    context: Context,
    cwd: PathLike,
    title: str | None = None,
    tags: Iterable[str] = (),
    ref: ExternalRef | None = None,
    thread: str | None = None,
    actor: Actor | str | None = None,
    agent: str = "agent",
    workspace: WorkspaceSpec | None = None,
) -> SessionWriter:
    context.enter()
    birth = create.Birth(
        id=context.id_for(ref) if ref else ids.new_id(),
        cwd=real_cwd(cwd),
        agent=values.label(agent, "an agent's name", 256),
        title=None if title is None else arguments.title(title),
        refs=(ref,) if ref else (),
        traits=Traits(
            tags=arguments.tags(tags), actor=None if actor is None else arguments.actor(actor)
        ),
    )
    if thread is not None:
        values.label(thread, "a thread's name", 256)
    birth.records(birth.id, context.tenant)
    if workspace:
        if ref and context.locate(birth.id):
            raise create.exists(birth.id)
        found = projects.find(context.home, birth.cwd, context.tenant.id)
        slug = found.slug if found else layout.slugs(birth.cwd, context.tenant.id)[0]
        plan = context.shared.workspaces.plan
        birth.traits.workspace = plan(workspace, slug, birth.cwd, birth.id, None)
    journal = None
    try:
        with create.root(context, birth, thread, writer=True) as journal:
            pass
        return SessionWriter(journal)
    except BaseException:
        if journal:
            journal.close()
        raise


def resume(context: Context, given: str, wait: float, *, brief: bool = False) -> SessionWriter:
    journal = Journal.open(context, given, wait)
    try:
        journal.claim(lasting=not brief)
        return SessionWriter(journal)
    except BaseException:
        journal.close()
        raise


def get_or_create(
    context: Context, ref: ExternalRef, cwd: PathLike, title: str | None, wait: float
) -> SessionWriter:
    context.enter()
    while True:
        place = context.locate(context.id_for(ref))
        if session_id := place.id if place else _claimant(context, ref):
            with suppress(NotFoundError):
                return resume(context, session_id, wait)
        try:
            return create(context, cwd, title, ref=ref)
        except RefusedError as error:
            if error.reason != "exists":
                raise


def _claimant(context: Context, ref: ExternalRef) -> str | None:
    """A session that took the reference later, or is the SDK's. Never a named tenant's for
    the owner, so that the two do not meet."""
    key = ref_key(ref)
    claims, behind = context.index.query_now(
        lambda db: listing.ref_holders(db, key, key, context.tenant.id)
    )
    if behind is None or behind:
        with disk.reporting("read the logs in", context.home):
            claims = _claims_in_logs(context, key, claims or [], behind)
    for _, session_id, tenant_id, named in claims or ():
        if tenant_id == context.tenant.id or not (context.tenant.id or named):
            return session_id
    return None


def _claims_in_logs(
    context: Context, key: str, indexed: list[Claimant], behind: Collection[str] | None
) -> list[Claimant]:
    """While the index cannot be written: the logs that it is behind, and those that it names."""
    names = scan.whole_home(context.home).files if behind is None else behind
    paths = {f"{context.home}/{name}" for name in names if layout.session_id_of(name)}
    paths.update(place.path for claim in indexed if (place := context.locate(claim[1])))
    claims = []
    for path in paths:
        with disk.unless_unreadable():
            digest = digests.of(path)
            state, claim = digest.state, digest.facts["ref"].get(key)
            if claim and state.id:
                named = state.traits.tenant is not None
                claims.append((claim["at"], state.id, state.tenant_id, named))
    return sorted(claims, key=lambda claim: claim[:2])
