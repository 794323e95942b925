"""Imports a bundle. A session that is here already only ever grows."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from namzu_store.engine import project_log
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import (
    DamagedDataError,
    NamzuError,
    RefusedError,
    StorageError,
    TenantIsolationError,
)
from namzu_store.format import ids
from namzu_store.log import bundles, digests, disk, layout, shelter
from namzu_store.log.appender import Appender
from namzu_store.log.projects import ProjectFile
from namzu_store.log.reader import LogFile
from namzu_store.model import ImportReport, Problem
from namzu_store.operations import unpack
from namzu_store.operations.unpack import Packed
from namzu_store.transfer import backup_import
from namzu_store.transfer.importers.files import document, report
from namzu_store.transfer.reports import report_of


def import_bundle(scope: Scope, path: str, dry_run: bool) -> ImportReport:
    counts, problems = Counter[str](), list[Problem]()

    @contextmanager
    def costing_only(name: str) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except NamzuError as error:
            report(problems, f"{path}:{name}", None, error)

    with disk.reporting("import", path):
        _check(scope, path, bundles.unpack(path, None))  # a bad bundle leaves the home as it was
        with unpack.staged(scope.home, path, in_home=not dry_run) as (sessions, files):
            _check(scope, path, files)
            for packed in sessions if scope.tenant.id else ():
                _check_tenant(scope, packed)
                # It names workspaces to remove, and only undoes a spawn that was cut short.
                packed.side_files.pop(f"/{layout.SPAWN_INTENT}", None)
            is_backup = bundles.BACKUP in files
            for name in backup_import.loose_files(sessions, files) if is_backup else ():
                with costing_only(name):
                    if not dry_run:
                        backup_import.add_file(scope, name, files[name])
            known = backup_import.sessions_here(scope) if is_backup else None
            for packed in sorted(sessions, key=lambda packed: packed.name.count("/")):
                with costing_only(packed.name):
                    outcome, messages = _bring_in(scope, packed, files, known, dry_run)
                    counts.update({outcome: 1, "messages": messages})
                    backup_import.require_bundle(packed, files)
    return report_of(counts, problems)


def _check(scope: Scope, path: str, files: dict[str, str]) -> None:
    if scope.tenant.id and bundles.BACKUP in files:
        message = f"{path} is a backup of a whole home, which only the home's owner may import"
        raise TenantIsolationError(message, resource=path)


def _check_tenant(scope: Scope, packed: Packed) -> None:
    """A bundle can say anything. All that a tenant's names in this home must be the tenant's."""
    digest, resource = digests.of(packed.log), f"session {packed.id}"
    state = digest.state
    scope.tenant.require(state.tenant_id, resource)
    claim, workspace = state.claim, state.traits.workspace
    above = packed.name.split("/")[2:-1:2]
    for relative in (packed.id, *above, *digest.facts["edge"], claim and claim.edge.parent_id):
        if relative and ids.is_uuid(relative):
            scope.find(relative)
    paths = [workspace.path, *workspace.details.values()] if workspace else []
    # A tombstone names a file that deleting the session removes.
    has_tombstone = state.tombstone or any(
        end.startswith(f"/{layout.SUBAGENTS}/") for end in packed.side_files
    )
    if has_tombstone or any(_is_anothers(scope, path) for path in paths):
        message = f"{resource} names files that do not belong to tenant {scope.tenant.name!r}"
        raise TenantIsolationError(message, resource=resource)


def _is_anothers(scope: Scope, path: str) -> bool:
    """Whether a path is in the home but in none of the tenant's projects."""
    path = os.path.normpath(path)
    ending, _ = layout.slugs("", scope.tenant.id)
    own = rf"{layout.PROJECTS}/[^/]*{ending}(-[0-9a-f]{{8}})?/"
    return path.startswith(f"{scope.home.path}/") and not re.match(own, scope.home.relative(path))


def _messages(path: str) -> int:
    with LogFile(path) as log:
        return len(
            {getattr(record, "message_id", None) for record in log.records(intact=True)} - {None}
        )


def _bring_in(
    scope: Scope, packed: Packed, files: dict[str, str], known: set[str] | None, dry_run: bool
) -> tuple[str, int]:
    """`known` are the ids that the home has, if they were listed."""
    may_be_here = known is None or packed.id in known
    place = scope.home.finder.locate(packed.id, walk=bool(known)) if may_be_here else None
    if place and known and (place.cold or packed.is_cold):
        return backup_import.update_cold(scope, place, packed, files, dry_run), 0
    log = place.warm().path if place else f"{scope.home.path}/{packed.name}"
    if not os.path.exists(log):
        if not dry_run:
            _add(scope, packed, files)
        stone = packed.is_cold and digests.of(packed.log).state.tombstone
        return "added", stone.messages if stone else _messages(packed.log)
    update = partial(_update, scope, packed, log, dry_run)
    return update() if dry_run else Appender.holding(log, packed.id, 0, update)


def _update(scope: Scope, packed: Packed, log: str, dry_run: bool) -> tuple[str, int]:
    shared = unpack.shared_length(log, packed.log)
    if shared is None:
        message = f"session {packed.id} went another way in this home, which keeps its own"
        raise DamagedDataError(message, path=log)
    if shared == os.path.getsize(packed.log):
        has_more = not dry_run and unpack.merge_annotations(scope.home, packed, log)
        return "updated" if has_more else "unchanged", 0
    added = _messages(packed.log) - _messages(log)
    if not dry_run:
        unpack.install(scope.home, packed, log)
    return "updated", added


def _add(scope: Scope, packed: Packed, files: dict[str, str]) -> None:
    _, slug, rest = packed.name.split("/", 2)
    described = files.get(f"{layout.PROJECTS}/{slug}/{layout.PROJECT_FILE}")
    with scope.home.lock.exclusive():
        if scope.tenant.id:  # the folder that the bundle names may be anyone's
            slug = _tenants_project(scope, packed, described).slug
        folder = layout.project_folder(scope.home.path, slug)
        if os.path.exists(log := shelter.place_for(scope.home.path, f"{folder}/{rest}")):
            raise RefusedError(
                f"session {packed.id} arrived meanwhile; import again", reason="exists"
            )
        disk.make_folders(folder)
        if described and not os.path.exists(file := f"{folder}/{layout.PROJECT_FILE}"):
            scope.home.changing(file, lambda: disk.publish(file, disk.chunks(described)))
        unpack.install(scope.home, backup_import.with_own_bundle(scope, packed, files), log)


def _tenants_project(scope: Scope, packed: Packed, described: str | None) -> ProjectLog:
    project = document(described, ProjectFile, []) if described else None
    if project:
        return project_log.ensure(scope, project.cwd, project.project_id)
    return project_log.ensure(scope, digests.of(packed.log).state.cwd or "/")
