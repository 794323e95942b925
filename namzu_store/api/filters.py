"""The filters that lists, search and stats share."""

from typing import TypedDict

import apsw

from namzu_store import values
from namzu_store.api import arguments
from namzu_store.dialects.times import moment
from namzu_store.engine.tenants import Tenant
from namzu_store.index.query import catalogue
from namzu_store.index.query.filters import Filter
from namzu_store.model import Moment, PathLike, Status


class Filters(TypedDict, total=False):
    """Narrows `sessions`, `search` and `stats`. A filter whose type allows None ignores it.

    Attributes:
        project: A slug, a working directory or a project's name.
        status: The session's status.
        model: A model that the session used.
        tag: A tag that the session has.
        thread: A thread's name.
        since: The earliest time. For a session, that is of its last activity.
        until: The time before which it lies.
        children: Whether to take in sub-sessions.
        archived: Whether to take in archived sessions.
    """

    project: PathLike | None
    status: Status | None
    model: str | None
    tag: str | None
    thread: str | None
    since: Moment | None
    until: Moment | None
    children: bool
    archived: bool


def checked(db: apsw.Connection, tenant: Tenant, given: Filters, *, everything: bool) -> Filter:
    """With `everything`, children and archived sessions count unless they are turned off."""
    if unknown := given.keys() - Filters.__optional_keys__:
        raise TypeError(f"unknown filter {min(unknown)!r}")
    status, project = given.get("status"), given.get("project")
    since, until = given.get("since"), given.get("until")
    threads: list[str] = []
    if (thread := arguments.optional(given.get("thread"), str, "the thread")) is not None:
        named = [] if tenant.id else catalogue.thread_ids(db, values.scrub(thread))
        threads = named or [tenant.thread_id(thread)]
    if project is not None and not isinstance(project, str):
        project = arguments.path(project, "the project")
    return Filter(
        tenant_id=tenant.id,
        project=project,
        status=None if status is None else arguments.one_of(status, Status, "the status"),
        model=arguments.optional(given.get("model"), str, "the model"),
        tag=arguments.optional(given.get("tag"), str, "the tag"),
        thread_ids=tuple(threads),
        since=None if since is None else moment(since),
        until=None if until is None else moment(until),
        children=given.get("children", everything),
        archived=given.get("archived", everything),
    )
