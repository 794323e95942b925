"""Moves a project's history to a checkout's new path, merged with any that is there."""

import os
from functools import partial

from namzu_store.engine import project_log
from namzu_store.engine.home import Home
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.log import disk, layout, lease, scan
from namzu_store.model import Project
from namzu_store.operations import intents


def move(scope: Scope, project: str, to: str) -> Project:
    home, cwd = scope.home, project_log.real_cwd(to)
    project_log.require(scope, project)
    with home.lock.exclusive():
        old = project_log.require(scope, project)
        if old.file().cwd == cwd:
            return old.project()
        with disk.reporting("read", old.folder):
            for name in scan.Scan(home.path).add([home.relative(old.folder)]).files:
                if layout.session_id_of(name):
                    lease.require_no_writer(f"{home.path}/{name}")
        new = project_log.ensure(Scope(home, old.tenant()), cwd, old.file().project_id)
        intents.carry_out(home, intents.Intent(move=(old.slug, new.slug)), partial(finish, home))
    return new.project()


def finish(home: Home, intent: intents.Intent) -> None:
    """The steps after the commit."""
    assert intent.move
    old = ProjectLog(Scope(home), intent.move[0])
    new = ProjectLog(Scope(home, old.tenant()), intent.move[1])
    source, target = old.folder, new.folder
    home.changed(source)
    home.changed(target)
    if not os.path.isdir(source):
        return
    if settings := old.settings():
        new.configure(settings | new.settings())
    for kind in ("thread", "note"):
        there = new.facts(kind)
        for key, data in old.facts(kind).items():
            if key not in there:
                new.put(kind, data)
    staying = (layout.PROJECT_FILE, layout.OURS, layout.WORKTREES)
    disk.merge(source, target, staying=staying)
    disk.remove_tree(f"{source}/{layout.OURS}")
    disk.sync_folder(source)
    if os.listdir(source) in ([], [layout.PROJECT_FILE]):
        disk.remove_tree(source)
        disk.sync_folder(os.path.dirname(source))
    home.changed(source)
    home.changed(target)
