"""Brings in what only a backup has: cold sessions, projects' own logs, and the home's settings."""

import os
from collections.abc import Iterator
from functools import partial

from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import DamagedDataError, RefusedError, warn
from namzu_store.log import digests, disk, layout, scan, tombstones
from namzu_store.log.appender import Appender
from namzu_store.log.bundles import hash_of
from namzu_store.operations import unpack
from namzu_store.operations.unpack import Packed


def sessions_here(scope: Scope) -> set[str]:
    """One walk, where looking for each of a backup's sessions would look into every project."""
    return set(filter(None, map(layout.session_id_of, scan.whole_home(scope.home.path).files)))


def loose_files(sessions: list[Packed], files: dict[str, str]) -> Iterator[str]:
    """The names of those that are no session's. A project's log comes after its other files."""
    taken = {path for packed in sessions for path in (packed.log, *packed.side_files.values())}
    for name in sorted(files, key=lambda name: name.endswith(layout.PROJECT_LOG)):
        is_projects = name.startswith(f"{layout.PROJECTS}/")
        if files[name] not in taken and (is_projects or layout.is_lasting(name)):
            yield name


def add_file(scope: Scope, name: str, theirs: str) -> None:
    """What the home has already is kept."""
    home, path = scope.home, f"{scope.home.path}/{name}"
    with home.lock.shared():
        if unpack.add_file(home, name, theirs):
            return
        if name.split("/", 2)[-1] == layout.PROJECT_LOG:
            _merge_project(ProjectLog(scope, layout.slug_of(name)), scope, theirs)
        elif path == layout.settings(home.path) and hash_of(path) != hash_of(theirs):
            warn(f"{path} stays as it is, though the backup has other settings")


def _merge_project(project: ProjectLog, scope: Scope, theirs: str) -> None:
    def extend() -> bool:
        """False if the two went different ways."""
        shared = unpack.shared_length(project.path, theirs)
        if shared is not None and shared < os.path.getsize(theirs):
            scope.home.changed(project.path)  # a kill would stop the notice that follows
            replace = partial(disk.replace, project.path, disk.chunks(theirs))
            scope.home.changing(project.path, replace)
        return shared is not None

    if Appender.holding(project.path, project.slug, 30, extend):
        return
    given = digests.of(theirs).whole().facts
    with project.locked():
        if (settings := given["project"].get("", {}) | project.settings()) != project.settings():
            project.configure(settings)
        for kind, gone in (("thread", set()), ("note", project.deleted("note"))):
            for key in sorted(given[kind].keys() - project.facts(kind).keys() - gone):
                project.put(kind, given[kind][key])


def with_own_bundle(scope: Scope, packed: Packed, files: dict[str, str]) -> Packed:
    """Put a cold session's bundle into the home, and give a tombstone that names it there."""
    name = layout.cold_bundle_name(packed.id)
    if not packed.is_cold or name not in files or digests.of(packed.log).damage:
        return packed
    bundle = f"{scope.home.path}/{name}"
    disk.make_folders(os.path.dirname(bundle), levels=2)
    disk.replace(bundle, disk.chunks(files[name]))
    lines = tombstones.naming(scope.home.path, packed.log, bundle)
    disk.replace(renamed := f"{packed.log}-renamed", lines, durable=False)
    return packed._replace(log=renamed)


def require_bundle(packed: Packed, files: dict[str, str]) -> None:
    if packed.is_cold and layout.cold_bundle_name(packed.id) not in files:
        message = f"session {packed.id} is in cold storage, and the backup lacks its bundle"
        raise DamagedDataError(message, path=packed.name)


def update_cold(
    scope: Scope, place: Place, packed: Packed, files: dict[str, str], dry_run: bool
) -> str:
    """For a session that is cold here or in the backup. It gets back a bundle that it has lost."""
    with scope.home.lock.exclusive():
        here, there = family.read(place).state, digests.of(packed.log).state
        had, given = (s.tombstone.records if s.tombstone else s.head.seq for s in (here, there))
        if given > had:
            advice = "restore it first" if here.tombstone else "import it into an empty home"
            message = f"the backup has more of session {packed.id}, but one is cold; {advice}"
            raise RefusedError(message, reason="archived")
        has_more = not dry_run and unpack.merge_annotations(scope.home, packed, place.path)
        ours, theirs = here.tombstone, there.tombstone
        if not (ours and theirs) or ours.sha256 != theirs.sha256 or os.path.exists(ours.bundle):
            return "updated" if has_more else "unchanged"
        require_bundle(packed, files)
        if not dry_run:
            unpack.install(scope.home, with_own_bundle(scope, packed, files), place.path)
        return "updated"
