"""Threads: named groups of a project's sessions."""

import os
import time

import msgspec

from namzu_store import values
from namzu_store.engine import project_log
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import NotFoundError, RefusedError
from namzu_store.index.query import catalogue, listing
from namzu_store.log import disk, layout
from namzu_store.model import Session, Thread

_BUSY = ("active", "locked", "awaiting_hitl", "awaiting_merge")
_CLOCK_TICK_NS = 10_000_000


def every(scope: Scope, project: str) -> list[Thread]:
    log = project_log.find(scope, project)
    return [_thread(log, data) for data in log.facts("thread").values()] if log else []


def _thread(log: ProjectLog, data: dict[str, object]) -> Thread:
    return msgspec.convert(data | {"project": log.slug}, Thread)


def get(scope: Scope, name: str, project: str) -> Thread | None:
    log = project_log.find(scope, project)
    if log is None:
        return None
    data = log.fact("thread", log.tenant().thread_id(name)) or log.fact("thread", name)
    if data is None:  # one that was named by a (str, Enum) has another id than its text gives
        known = scope.home.query(lambda db: catalogue.thread_ids(db, values.scrub(name)))
        data = next(filter(None, (log.fact("thread", key) for key in known)), None)
    return _thread(log, data) if data else None


def require(scope: Scope, name: str, project: str) -> Thread:
    thread = get(scope, name, project)
    if thread is None:
        raise NotFoundError(f"no thread {name!r} in project {project!r}")
    return thread


def create(scope: Scope, name: str, project: str) -> Thread:
    log = project_log.find_or_make(scope, project)
    log.ensure_thread(log.tenant().thread_id(name), name)
    return require(scope, name, log.slug)


def members(scope: Scope, thread: Thread, checked: dict[str, int]) -> list[Session]:
    """A new root changes its project's folder, and a new child is in a member's.

    `checked` remembers when each project's folder had last changed as all of it was checked.
    """
    home, folder = scope.home, layout.project_folder(scope.home.path, thread.project)

    def listed() -> list[Session]:
        return home.query(lambda db: listing.in_thread(db, home.path, thread.project, thread.id))

    with disk.reporting("read", folder):
        changed = os.stat(folder).st_ctime_ns
    if checked.get(folder) != changed:
        is_settled = time.time_ns() - changed > _CLOCK_TICK_NS
        home.index.check([home.relative(folder)])
        checked[folder] = changed if is_settled else 0
        return listed()
    found = listed()
    logs = [member.log_path for member in found]
    return listed() if home.index.check([*logs, *map(layout.session_folder, logs)]) else found


def archive(scope: Scope, name: str, project: str, checked: dict[str, int]) -> Thread:
    require(scope, name, project)
    with scope.home.lock.exclusive():
        thread = require(scope, name, project)
        if thread.archived:
            return thread
        if busy := [s for s in members(scope, thread, checked) if s.status in _BUSY]:
            named = ", ".join(f"{s.id} ({s.status})" for s in busy[:10])
            message = f"thread {name!r} has busy sessions: {named}"
            raise RefusedError(message, reason="busy", blockers=tuple(s.id for s in busy))
        log = ProjectLog(scope, thread.project)
        log.put("thread", (log.fact("thread", thread.id) or {}) | {"archived": True})
    return msgspec.structs.replace(thread, archived=True)


def delete(scope: Scope, name: str, project: str, checked: dict[str, int]) -> None:
    if get(scope, name, project) is None:
        return
    with scope.home.lock.exclusive():
        thread = require(scope, name, project)
        if blockers := tuple(session.id for session in members(scope, thread, checked)):
            message = f"thread {name!r} still has {len(blockers)} sessions"
            raise RefusedError(message, reason="not_empty", blockers=blockers)
        ProjectLog(scope, thread.project).put("thread", {"id": thread.id, "deleted": True})
