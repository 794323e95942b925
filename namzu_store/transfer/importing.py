"""Runs an import: finds what changed, has it read on all cores, and counts."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from namzu_store import lazy, values
from namzu_store.api import arguments
from namzu_store.api.queries import scope_of
from namzu_store.api.store import open_home
from namzu_store.api.view import View
from namzu_store.dialects import foreign
from namzu_store.dialects.sources import PROGRAMS, Program
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.errors import InvalidInputError, NamzuError, NotFoundError, StorageError
from namzu_store.log import disk, layout, scan, sweep, workers
from namzu_store.model import ImportReport, PathLike, Problem, Progress
from namzu_store.transfer import parts, remembered
from namzu_store.transfer.earlier_imports import StoredImports
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import (
    FallbackTitle,
    Merged,
    ProjectNote,
    ProjectSettings,
    Unknown,
    WaitingTitle,
)
from namzu_store.transfer.importers.source import Source, Unit
from namzu_store.transfer.indexing import Backlog
from namzu_store.transfer.recording import merged, projects, titles
from namzu_store.transfer.recording.screen import Screen
from namzu_store.transfer.recording.sessions import SessionImport
from namzu_store.transfer.recording.stored import REVISION
from namzu_store.transfer.reports import report_of

SourceName = Literal[Program, "bundle"]
"""What history can be imported from."""

SOURCES: tuple[SourceName, ...] = (*PROGRAMS, "bundle")
"""The name of each source."""

_WORTH_WORKERS = 8 << 20
_BYTES_A_JOB = 4 << 20


class _Seen(msgspec.Struct, array_like=True):
    """A unit as it was last imported. Only a cache: without it, units are read and compared."""

    signature: int
    logs: list[str]
    problems: list[Problem]
    deleted: int = 0
    waiting_titles: dict[str, str] = {}


class _Options(NamedTuple):
    dry_run: bool
    restore: bool


class _Done(NamedTuple):
    name: str
    seen: _Seen
    counts: Counter[str]
    unknown: Counter[str]
    size: int
    is_final: bool


class _Job(NamedTuple):
    home: str
    index_path: str
    durable: bool
    tenant: Tenant
    source: str
    units: list[tuple[Unit, int]]
    options: _Options


def _source(name: str) -> Source:
    source: Source = lazy.module(f"{__package__}.importers.{name.replace('-', '_')}").SOURCE
    return source


def usual_place(source: SourceName) -> str:
    """Return where a program keeps its history on this machine, whether or not it is there.

    Args:
        source: One of `SOURCES`, but not `bundle`.
    """
    return place_of(source, None)


def place_of(source: str, path: PathLike | None) -> str:
    arguments.one_of(source, SourceName, "the source")
    given = "" if path is None else arguments.path(path, "the path")
    if not given and source == "bundle":
        raise InvalidInputError("name the bundle to import")
    return os.path.abspath(os.path.expanduser(given or _source(source).default_path()))


def existing_place(source: str, path: PathLike | None) -> str:
    found = place_of(source, path)
    if not os.path.exists(found):
        raise NotFoundError(f"there is nothing at {found} to import {source} history from")
    return found


def _size(unit: Unit) -> int:
    with suppress(OSError):
        return unit.part.size if unit.part else sum(map(os.path.getsize, unit.files))
    return 0


def import_history(
    store: View,
    source: SourceName,
    path: PathLike | None = None,
    *,
    dry_run: bool = False,
    restore_deleted: bool = False,
    remember: bool | None = None,
    progress: Progress | None = None,
) -> ImportReport:
    """Add what is new in another program's history or a bundle, and index it.

    The source is only read. What cannot be read is listed in the report, and costs only itself.

    Args:
        store: A store, or a tenant's view of one.
        source: One of `SOURCES`.
        path: A file or folder; by default, where that program keeps its history. A bundle has
            no default.
        dry_run: Only count what would be added.
        restore_deleted: Also bring back the sessions that were imported and then deleted.
        remember: Put the source and path among `remembered_sources`, or with False take them off.
        progress: Called with the bytes done and the bytes in all.

    Raises:
        NotFoundError: There is nothing at the path.
    """
    progress = arguments.progress(progress)
    scope, found = scope_of(store), existing_place(source, path)
    scope.home.enter()
    sweep.warn_on_import(scope.home.path)
    with disk.reporting("import", found), workers.kept():
        report = _import_history(scope, source, found, _Options(dry_run, restore_deleted), progress)
        if remember is not None and not dry_run:
            has_sessions = bool(
                report.added or report.updated or report.unchanged or report.deleted
            )
            remembered.update(scope, source, found, remember=remember and has_sessions)
    return report


def _import_history(
    scope: Scope,
    source: str,
    found: str,
    options: _Options,
    progress: Progress | None,
) -> ImportReport:
    dry_run = options.dry_run
    if source == "bundle":
        from namzu_store.transfer import bundle_import

        return bundle_import.import_bundle(scope, found, dry_run)
    problems, counts, unknown = list[Problem](), Counter[str](), Counter[str]()
    cache_name = f"{source}-{REVISION}-{scope.tenant.id or 'owner'}"
    cache_path = layout.import_cache(scope.home.path, cache_name)
    cache = files.document(cache_path, dict[str, _Seen], []) or {}
    changed: dict[str, tuple[Unit, int]] = {}
    units = _source(source).find(found, problems)
    listings = layout.import_cache(scope.home.path, f"{source}-parts")
    for unit in parts.split(units, listings, problems, dry_run=dry_run):
        signature = unit.part.version if unit.part else _signature(unit.files)
        seen = cache.get(unit.name)
        if seen and seen.signature == signature and _still_holds(scope, seen, options):
            counts.update(unchanged=len(seen.logs), deleted=seen.deleted)
            problems += seen.problems
        else:
            changed[unit.name] = unit, signature
    backlog = Backlog(scope.home.index)
    try:
        total, done = sum(_size(unit) for unit, _ in changed.values()), 0
        results = _run(scope, source, changed, cache, total, options, backlog) if changed else ()
        for result in results:
            if before := cache.get(result.name):  # it may have been read from a bookmark
                result.seen.waiting_titles |= before.waiting_titles
            counts += result.counts
            unknown += result.unknown
            problems += result.seen.problems
            if result.is_final and values.scrub(result.name) == result.name:
                cache[result.name] = result.seen
            done += result.size
            if not dry_run:
                backlog.add(result.seen.logs, result.size)
            if progress:
                progress(done, total)
    finally:
        if changed and not dry_run:
            with suppress(OSError):  # only a cache
                disk.make_folder(os.path.dirname(cache_path))
                disk.replace(
                    cache_path,
                    [values.dumps(Screen(scope)(msgspec.to_builtins(cache)))],
                    durable=False,
                )
    if not dry_run and (counts["added"] or counts["updated"]):
        scope.home.index.catch_up()
    return report_of(counts, problems, unknown)


def _signature(paths: list[str]) -> int:
    return hash(tuple(map(scan.signature_of, paths)))


def _still_holds(scope: Scope, seen: _Seen, options: _Options) -> bool:
    def is_there(path: str) -> bool:
        return os.access(path, os.F_OK) or os.access(layout.tombstone_of(path), os.F_OK)

    # A reading from a bookmark may have passed a deleted sub-agent without counting it.
    return not options.restore and all(is_there(f"{scope.home.path}/{log}") for log in seen.logs)


def _run(
    scope: Scope,
    source: str,
    changed: dict[str, tuple[Unit, int]],
    cache: dict[str, _Seen],
    total: int,
    options: _Options,
    backlog: Backlog,
) -> Iterator[_Done]:
    waiting = {key: text for seen in cache.values() for key, text in seen.waiting_titles.items()}
    earlier = StoredImports(scope, waiting)
    groups = _source(source).group([unit for unit, _ in changed.values()], earlier)
    batches: list[list[tuple[Unit, int]]] = []
    size = _BYTES_A_JOB
    for group in groups:
        if size >= _BYTES_A_JOB:
            batches.append([])
            size = 0
        batches[-1] += [changed[unit.name] for unit in group]
        size += sum(map(_size, group))
    if total <= _WORTH_WORKERS:
        return (done for units in batches for done in _import(scope, source, units, options))
    store = scope.home.path, scope.home.index.path, scope.home.durable, scope.tenant
    jobs = [_Job(*store, source, units, options) for units in batches]
    return workers.fan_out(_work, jobs, backlog.step)


_workers_store = lru_cache(maxsize=1)(open_home)  # what it learns of the home serves the next job


def _work(job: _Job) -> Iterator[_Done]:
    scope = Scope(_workers_store(job.home, job.index_path, job.durable), job.tenant)
    try:
        yield from _import(scope, job.source, job.units, job.options)
    finally:
        if job.options.dry_run:  # a worker is killed in the end, which would leave SQLite's files
            scope.home.index.database.close()


def _owner(scope: Scope, tenant: str | None) -> Scope:
    """A tenant's import is the tenant's, whomever the source names."""
    return Scope(scope.home, Tenant.named(tenant)) if tenant and not scope.tenant.id else scope


def _import(
    scope: Scope, source: str, units: list[tuple[Unit, int]], options: _Options
) -> Iterator[_Done]:
    for unit, signature in units:
        name, seen, is_final = unit.files[0], _Seen(signature, [], []), True
        counts, unknown, sessions = (
            Counter[str](),
            Counter[str](),
            list[tuple[SessionImport, bool]](),
        )
        try:
            for found in _source(source).read(unit, seen.problems, StoredImports(scope)):
                if isinstance(found, Unknown):
                    unknown[foreign.title(found.kind)[:80]] += 1
                    continue
                if isinstance(found, WaitingTitle):
                    seen.waiting_titles[found.key] = foreign.title(found.text)
                    continue
                if isinstance(found, Merged):
                    found.is_cut_off = merged.cut_off(scope, found, options.dry_run)
                    continue
                owner = _owner(scope, found.tenant)
                if isinstance(found, ProjectSettings):
                    projects.record_settings(owner, found, options.dry_run)
                elif isinstance(found, FallbackTitle):
                    titles.record_title(owner, found, options.dry_run)
                elif isinstance(found, ProjectNote):
                    projects.record_note(owner, found, seen.problems, options.dry_run)
                else:
                    session = SessionImport(owner, found, name, seen.problems)
                    recorded = session.run(dry_run=options.dry_run, restore=options.restore)
                    sessions.append((session, recorded.outcome == "added"))
                    counts.update({recorded.outcome: 1, "messages": recorded.messages})
                    unknown.update(recorded.unknown)
                    seen.deleted += recorded.outcome == "deleted"
                    if place := scope.home.finder.locate(session.id):
                        seen.logs.append(scope.home.relative(place.path))
            has_own_file = len(unit.files) == 1 and not unit.part
            for session, is_new in sessions:
                session.save_bookmark(may_wait=is_new and has_own_file)
        except StorageError:
            raise
        except (NamzuError, OSError) as error:
            if isinstance(error, OSError):
                scan.raise_unless_unreadable(error)
            files.report(seen.problems, name, None, error)
            is_final = False
        yield _Done(unit.name, seen, counts, unknown, _size(unit), is_final)
