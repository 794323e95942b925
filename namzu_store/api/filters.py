"""The filters that lists, search and stats share."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import apsw
from msgspec.structs import replace

from namzu_store import lazy, values
from namzu_store.api import arguments
from namzu_store.dialects.times import moment
from namzu_store.dialects.zones import UTC_ZONE, Zone
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.format import labels
from namzu_store.index.query import catalogue
from namzu_store.index.query.filters import Filter, models_named
from namzu_store.model import MAX_TAGS, Moment, PathLike, Status


class Filters(TypedDict, total=False):
    """Narrows `sessions`, `search` and `stats`. A filter whose type allows None ignores it.

    Attributes:
        project: A slug, a working directory or a project's name.
        status: The session's status.
        model: A model that the session used, or part of a name if no model has that whole name.
        agent: The name of the program or framework that ran it, such as `codex`.
        branch: A git branch that it was on.
        file: A file that it read or edited: a path, or the end of one such as `src/cart.py`.
        tool: A tool that it called.
        failed_tool: A tool that failed in it.
        repo: A folder of a git checkout. All its subfolders and worktrees count, also gone ones.
        session: One session, as for `get`, or the whole ids of several.
        tag: A tag that the session has, or several that it has all of.
        metadata: Keys that its metadata has, each with this very value: true, 1 and "1" differ.
        annotations: Names that it or any of its messages is annotated with, each with this very
            value, or with None for any value.
        thread: A thread's name.
        since: The earliest time. For a session, that is of its last activity.
        until: The time before which it lies.
        children: Whether to take in sub-sessions.
        archived: Whether to take in archived sessions.
    """

    project: PathLike | None
    status: Status | None
    model: str | None
    agent: str | None
    branch: str | None
    file: PathLike | None
    tool: str | None
    failed_tool: str | None
    repo: PathLike | None
    session: str | Iterable[str] | None
    tag: str | Iterable[str] | None
    metadata: Mapping[str, Any] | None
    annotations: Mapping[str, Any] | None
    thread: str | None
    since: Moment | None
    until: Moment | None
    children: bool
    archived: bool


def checked(
    scope: Scope, given: Filters, *, everything: bool, zone: Zone = UTC_ZONE
) -> Callable[[apsw.Connection], Filter]:
    """With `everything`, children and archived sessions count unless they are turned off.

    What is returned looks up names in the index.
    """
    if unknown := given.keys() - Filters.__optional_keys__:
        raise TypeError(f"unknown filter {min(unknown)!r}")
    status, project = given.get("status"), given.get("project")
    since, until = given.get("since"), given.get("until")
    file, repo = given.get("file"), given.get("repo")
    thread = arguments.optional(given.get("thread"), str, "the thread")
    model = arguments.optional(given.get("model"), str, "the model")
    if project is not None and not isinstance(project, str):
        project = arguments.path(project, "the project")
    wanted = Filter(
        tenant_id=scope.tenant.id,
        project=project,
        status=None if status is None else arguments.one_of(status, Status, "the status"),
        agent=arguments.optional(given.get("agent"), str, "the agent"),
        branch=arguments.optional(given.get("branch"), str, "the branch"),
        file=None if file is None else _path_end(arguments.path(file, "the file")),
        tool=arguments.optional(given.get("tool"), str, "the tool"),
        failed_tool=arguments.optional(given.get("failed_tool"), str, "the tool"),
        checkout=() if repo is None else _checkout(arguments.path(repo, "the repository")),
        session_ids=_session_ids(scope, given.get("session")),
        tags=_tags(given.get("tag")),
        metadata=tuple(labels.metadata_keys(arguments.metadata(given.get("metadata")))),
        annotations=_annotations(given.get("annotations")),
        since=None if since is None else moment(since, zone),
        until=None if until is None else moment(until, zone),
        children=given.get("children", everything),
        archived=given.get("archived", everything),
    )

    def with_names(db: apsw.Connection) -> Filter:
        found = wanted
        if thread is not None:
            named = [] if wanted.tenant_id else catalogue.thread_ids(db, values.scrub(thread))
            found = replace(found, thread_ids=tuple(named or [scope.tenant.thread_id(thread)]))
        if model is not None:
            found = replace(found, models=models_named(db, model, wanted.tenant_id))
        return found

    return with_names


def _tags(given: str | Iterable[str] | None) -> tuple[str, ...]:
    wanted = set() if given is None else set(arguments.listed(given, str, "the tags"))
    if len(wanted) > MAX_TAGS:
        raise InvalidInputError(f"there may be {MAX_TAGS} tags at most")
    return tuple(sorted(wanted))


def _annotations(given: object) -> tuple[tuple[str, str | None], ...]:
    wanted = {} if given is None else arguments.fields(given, "the annotations")
    return tuple((name, None if v is None else values.canonical(v)) for name, v in wanted.items())


def _path_end(given: str) -> str:
    path = os.path.normpath(os.path.expanduser(given))
    return os.path.abspath(path) if path.startswith("../") else path


def _checkout(given: str) -> tuple[str, ...]:
    checkouts = lazy.module("namzu_store.workspaces.checkouts")
    return tuple(checkouts.folders(os.path.expanduser(given)))


def _session_ids(scope: Scope, given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if given is None or isinstance(given, str):
        return None if given is None else (scope.require(given).id,)
    return tuple(map(values.scrub, arguments.listed(given, str, "the sessions")))
