"""Deletes all that a tenant has, under one intent file."""

import os
from functools import partial

from namzu_store.engine import family, holdings
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.errors import RefusedError, warn
from namzu_store.log import contents, disk, layout, lease, scan
from namzu_store.model import Workspace
from namzu_store.operations import delete, intents, leftovers
from namzu_store.waiting import Wait


def delete_tenant(scope: Scope, force: bool, wait: float) -> list[str]:
    scope.home.enter()
    if not os.path.isdir(scope.home.path):
        return []
    with disk.reporting("delete a tenant from", scope.home.path):
        patience = Wait(f"the deletion of tenant {scope.tenant.id}", wait)
        gone = delete.when_free(partial(_delete, scope, force), patience)
        for path in leftovers.bundles_of(scope.home, scope.tenant.id or ""):
            warn(f"{path} holds history of the deleted tenant, and was left for you to remove")
    return gone


def _members(scope: Scope) -> list[family.Member]:
    return [
        family.read(place) for place in holdings.logs(scope) if layout.session_id_of(place.path)
    ]


def _delete(scope: Scope, force: bool) -> list[str]:
    home, checked = scope.home, list[Workspace]()
    while True:
        with home.lock.exclusive():
            members = _members(scope)
            intent = _intent(scope, members)
            unchecked = [one for one in intent.workspaces if not (force or one in checked)]
            if not unchecked:
                unlisted = delete.carry_out(home, intent, partial(finish, home))
                break
        for workspace in unchecked:  # a driver may be slow, so not under the lock
            home.workspaces.require_clean(workspace)
        checked += unchecked
    delete.dispose_of_workspaces(home, unlisted)
    return list(dict.fromkeys(member.place.id for member in members))


def _intent(scope: Scope, members: list[family.Member]) -> intents.Intent:
    home, slugs = scope.home, holdings.projects(scope)
    intent = delete.intent_for(home, members)
    intent.tenant_id, intent.projects, intent.imported = scope.tenant.id, slugs, []
    inside = scan.Scan(home.path).add(f"{layout.PROJECTS}/{slug}" for slug in slugs).files
    if others := sorted(filter(None, map(layout.session_id_of, inside.keys() - intent.delete))):
        message = f"the tenant's projects hold sessions of someone else's: {', '.join(others[:5])}"
        raise RefusedError(message, reason="not_empty", blockers=tuple(others))
    for slug in slugs:
        lease.require_no_writer(layout.project_log(home.path, slug))
    return intent


def finish(home: Home, intent: intents.Intent) -> None:
    """The steps after the commit."""
    folders = [layout.project_folder(home.path, slug) for slug in intent.projects or ()]
    own_logs = [home.relative(f"{folder}/{layout.PROJECT_LOG}") for folder in folders]

    def remove() -> None:
        delete.remove_files(home, intent)
        for folder in folders:
            disk.remove_tree(folder)
        disk.sync_folder(f"{home.path}/{layout.PROJECTS}")
        _remove_traces(home, intent.tenant_id or "")

    home.index.erase([*intent.delete, *own_logs, layout.PROJECTS], remove)
    leftovers.clear_indexes(home)


def _remove_traces(home: Home, tenant_id: str) -> None:
    """Hints, marks and caches that name the tenant or a project of its own, and crashes' litter."""
    intent, disposals = layout.home_intent(home.path), layout.disposals(home.path)
    spared = {f"{home.path}/{layout.PROJECTS}", intent, disposals, layout.settings(home.path)}
    spared.add(layout.notices(home.path))
    ours, emptied = f"{home.path}/{layout.OURS}/", set()
    for path in contents.files(home.path, spared.__contains__):
        if not (path.startswith(ours) or layout.is_disposable(home.relative(path))):
            continue
        is_its = tenant_id in path
        with disk.unless_unreadable():
            is_its = is_its or leftovers.names(disk.chunks(path), tenant_id)
        if is_its:
            disk.remove(path)
            emptied.add(os.path.dirname(path))
    for folder in emptied:
        disk.sync_folder(folder)
