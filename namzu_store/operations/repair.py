"""`repair`: lock a damaged log and have it chained anew."""

import os

from namzu_store.format import drafts, ids
from namzu_store.format.chain import Draft
from namzu_store.log import disk, identity, layout, repair
from namzu_store.log.appender import Appender
from namzu_store.log.reader import LogFile
from namzu_store.model import RepairReport
from namzu_store.sessions.context import Context
from namzu_store.engine.finder import Place
from namzu_store.engine.project_log import ProjectLog


def _place(context: Context, given: str) -> Place:
    """A session, or the log of the project with that slug."""
    path = layout.project_log(context.home, given)
    if "/" not in given and os.path.isfile(path):
        return Place(given, path, given)
    return context.require(given).warm()


def mend(context: Context, given: str, dry_run: bool) -> RepairReport:
    context.enter()
    place = _place(context, given)
    with disk.reporting("repair", place.path):
        if dry_run:
            return _mend(context, place, None)
        lock = Appender.open(place.path, place.id, durable=True, wait=0)
        try:
            with context.structure(shared=True):
                return _mend(context, place, lock)
        finally:
            lock.close()


def _mend(context: Context, place: Place, lock: Appender | None) -> RepairReport:
    project = ProjectLog(context, place.slug)
    project_id = ids.id_of_name(project.file().project_id)

    def new_start() -> Draft:
        tenant_id = project.tenant().id if place.id != place.slug else None
        cwd, home_id = project.file().cwd, identity.ensure(context.home) if lock else None
        return drafts.session_started(project_id, cwd, "unknown", tenant_id, None, home_id)

    with LogFile(place.path) as log:
        damage = repair.diagnose(log)
        rechainer, original = repair.Rechainer(log, log.session_id or project_id, new_start), None
        if damage and lock:
            lock.take_lease(lasting=True)
            try:
                original = repair.rewrite(place.path, rechainer)
                context.changed(place.path)
            except BaseException:
                context.changed(place.path)
                raise
        else:
            for _ in rechainer.lines():
                pass
    cause = damage and f"line {damage.seq}: {damage.detail}"
    name = context.relative(place.path)
    return RepairReport(place.id, name, cause, rechainer.head.seq, rechainer.unreadable, original)
