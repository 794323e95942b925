"""Threads: named groups of a project's sessions."""

import builtins
import os
import time

import msgspec

from namzu_store import values
from namzu_store.errors import NotFoundError, RefusedError
from namzu_store.index.query import listing
from namzu_store.log import disk, layout
from namzu_store.model import Session, Thread
from namzu_store.sessions.context import Context
from namzu_store.engine.project_log import PathLike, ProjectLog

_BUSY = ("active", "locked", "awaiting_hitl", "awaiting_merge")
_CLOCK_TICK_NS = 10_000_000


class Threads:
    """`store.threads`. A thread groups sessions of one project, and is made on first use."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._checked: dict[str, int] = {}

    @staticmethod
    def _all(log: ProjectLog) -> builtins.list[Thread]:
        stored = log.facts("thread").values()
        return [msgspec.convert(data | {"project": log.slug}, Thread) for data in stored]

    def _require(self, name: str, project: PathLike) -> tuple[ProjectLog, Thread]:
        thread = self.get(name, project)
        if thread is None:
            raise NotFoundError(f"no thread {name!r} in project {os.fspath(project)!r}")
        return ProjectLog(self._context, thread.project), thread

    def create(self, name: str, project: PathLike = ".") -> Thread:
        """Or return the one of that name."""
        values.label(name, "a thread's name", 256)
        log = ProjectLog.find_or_make(self._context, project)
        log.ensure_thread(log.tenant().thread_id(name), name)
        return self._require(name, log.slug)[1]

    def get(self, name: str, project: PathLike = ".") -> Thread | None:
        log = ProjectLog.find(self._context, project)
        if log is None:
            return None
        data = log.fact("thread", log.tenant().thread_id(name)) or log.fact("thread", name)
        return msgspec.convert(data | {"project": log.slug}, Thread) if data else None

    def _members(self, thread: Thread) -> builtins.list[Session]:
        """A new root changes its project's folder, and a new child is in a member's."""
        context, folder = self._context, f"{layout.PROJECTS}/{thread.project}"

        def listed() -> builtins.list[Session]:
            return context.query(
                lambda db: listing.in_thread(db, context.home, thread.project, thread.id)
            )

        with disk.reporting("read", f"{context.home}/{folder}"):
            changed = os.stat(f"{context.home}/{folder}").st_ctime_ns
        if self._checked.get(folder) != changed:
            is_settled = time.time_ns() - changed > _CLOCK_TICK_NS
            context.index.check([folder])
            self._checked[folder] = changed if is_settled else 0
            return listed()
        members = listed()
        logs = [member.log_path for member in members]
        paths = [*logs, *map(layout.session_folder, logs)]
        return listed() if context.index.check(paths) else members

    def sessions(self, name: str, project: PathLike = ".") -> builtins.list[Session]:
        """Oldest first."""
        return self._members(self._require(name, project)[1])

    def archive(self, name: str, project: PathLike = ".") -> Thread:
        """Close a thread to new sessions, spawns and handoffs. Refused while any is busy."""
        self._require(name, project)
        with self._context.structure():
            log, thread = self._require(name, project)
            if thread.archived:
                return thread
            if busy := [s for s in self._members(thread) if s.status in _BUSY]:
                named = ", ".join(f"{s.id} ({s.status})" for s in busy[:10])
                message = f"thread {name!r} has busy sessions: {named}"
                raise RefusedError(message, reason="busy", blockers=tuple(s.id for s in busy))
            log.put("thread", (log.fact("thread", thread.id) or {}) | {"archived": True})
        return msgspec.structs.replace(thread, archived=True)

    def delete(self, name: str, project: PathLike = ".") -> None:
        """Refused while it has sessions."""
        if self.get(name, project) is None:
            return
        with self._context.structure():
            log, thread = self._require(name, project)
            if members := tuple(session.id for session in self._members(thread)):
                message = f"thread {name!r} still has {len(members)} sessions"
                raise RefusedError(message, reason="not_empty", blockers=members)
            log.put("thread", {"id": thread.id, "deleted": True})

    def list(self, project: PathLike = ".") -> builtins.list[Thread]:
        """Oldest first."""
        log = ProjectLog.find(self._context, project)
        return self._all(log) if log else []
