"""Locks a damaged log and has it chained anew."""

import os

from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import warn
from namzu_store.format import drafts, ids
from namzu_store.format.chain import Draft
from namzu_store.log import disk, identity, layout, repair
from namzu_store.log.appender import Appender
from namzu_store.log.reader import LogFile
from namzu_store.log.rechain import Edit, Rechainer
from namzu_store.model import RepairReport
from namzu_store.operations import rewrite


def _place(home: Home, given: str) -> Place:
    """A session, its annotations if they are damaged, or the log of the project with that slug."""
    path = layout.project_log(home.path, given)
    if "/" not in given and os.path.isfile(path):
        return Place(given, path, given)
    place = Scope(home).require(given)
    annotations = layout.annotations_of(place.path)
    if not _is_damaged(annotations):
        return place.warm()
    if not place.cold and _is_damaged(place.path):
        warn(f"{place.path} is damaged too; once the annotations are mended, repair it again")
    return place._replace(path=annotations)


def _is_damaged(path: str) -> bool:
    """A torn tail does not count: the next writer cuts it off."""
    if not os.path.exists(path):
        return False
    with disk.reporting("read", path), LogFile(path) as log:
        damage = repair.diagnose(log)
    return damage is not None and damage.kind != "torn_tail"


def repair_log(home: Home, given: str, dry_run: bool) -> RepairReport:
    home.enter()
    place = _place(home, given)
    with disk.reporting("repair", place.path):
        if dry_run:
            return _repair(home, place, None)
        if not layout.session_id_of(place.path):  # its writers take the home's lock first
            with home.lock.exclusive():
                return _locked(home, place)
        return _locked(home, place)


def _locked(home: Home, place: Place) -> RepairReport:
    lock = None
    try:
        with home.lock.shared():  # a change that a crash cut short is finished first
            lock = Appender.open(place.path, place.id, durable=True, wait=0)
        report = _repair(home, place, lock)
        lock.close()
    except BaseException:
        if lock:
            lock.close()
        raise
    return report


def _repair(home: Home, place: Place, lock: Appender | None) -> RepairReport:
    project = ProjectLog(Scope(home), place.slug)
    project_id = ids.id_of_name(project.file().project_id)

    def new_start() -> Draft:
        tenant_id = project.tenant().id if place.id != place.slug else None
        cwd, home_id = project.file().cwd, identity.ensure(home.path) if lock else None
        return drafts.session_started(project_id, cwd, "unknown", tenant_id, None, home_id)

    with LogFile(place.path) as log:
        damage, original = repair.diagnose(log), None
        with rewrite.staging(dry_run=not (damage and lock)) as new:
            own_id = project_id if place.id == place.slug else place.id
            rechainer = Rechainer(log, own_id, new, Edit(), new_start)
            if damage and lock:
                lock.take_lease(lasting=True)
            new.add(place.path, rechainer.lines())
            if damage and lock:
                original = layout.kept_aside(place.path, "damaged", ids.new_id())
                disk.make_folders(os.path.dirname(original), levels=2)
                disk.link(place.path, original)
                rewrite.swap(home, place.path, rechainer.head, new, lock)
    cause = damage and f"line {damage.seq}: {damage.detail}"
    name = home.relative(place.path)
    return RepairReport(place.id, name, cause, rechainer.head.seq, rechainer.unreadable, original)
