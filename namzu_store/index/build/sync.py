"""Brings the index in line with the files. A rebuild is a sync from nothing."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import apsw
from msgspec.structs import astuple

from namzu_store.index import location, tables, tallies
from namzu_store.index.build import changes, pricing, recorded_totals, trees
from namzu_store.index.build.apply import Applier
from namzu_store.index.build.derive import Task, decode_cursor, derive
from namzu_store.index.build.rows import FileRow, Rows
from namzu_store.log import layout, scan, workers
from namzu_store.log.census import Census
from namzu_store.model import Progress

_WORTH_WORKERS = 16 << 20
_BYTES_A_JOB = 1 << 20
_CLOCK_TICK_NS = 5_000_000
_UNNUMBERED = 0
_ADD_FILE = f"INSERT {FileRow.into()}"


class Work(NamedTuple):
    files_read: int = 0
    files_removed: int = 0
    bytes_read: int = 0
    unread: Sequence[str] = ()
    """What could not be read, and may be the next time."""
    census: Census | None = None


def run(
    db: apsw.Connection,
    home: str,
    scope: changes.Scope = None,
    *,
    afresh: bool = False,
    progress: Progress | None = None,
    is_ours: bool = False,
) -> Work:
    """Call inside a write transaction. `is_ours`: this library wrote the files of the scope."""
    afresh = afresh or not tables.is_current(db)
    if afresh:
        if (found_version := tables.version(db)) not in (0, tables.VERSION):
            location.warn_of_discarding(db.filename, f"it has version {found_version}")
        tables.start_afresh(db)
        pricing.reprice(db, home)
        scope = None
    census = Census(home) if scope is None else None
    found = census.take_files() if census else changes.look(home, scope)
    known = changes.indexed(db, scope, found)
    respilled = changes.with_changed_spills(db, home, scope)
    changed = [path for path in found if known.get(path) != found[path] or path in respilled]
    gone = known.keys() - found.keys()

    stored = {path: _stored(db, path) for path in [*gone, *changed] if path in known}
    applier = Applier(db, {file for file, _ in stored.values()})
    for path in gone:
        applier.remove(stored[path][0])
    tasks = []
    for path in changed:
        file, cursor = stored.get(path, (_UNNUMBERED, None))
        tasks.append(Task(file, path, found[path], None if path in respilled else cursor))
    sized = _oldest_first(home, tasks, is_ours and scope is not None)
    # Numbered in the order of reading, their rows go to the end of each table.
    sized = [(_numbered(db, task), size) for task, size in sized]
    total, done = sum(size for _, size in sized), 0
    unread = [path for path in changed if found[path] == scan.UNREADABLE]
    jobs = [(home, group) for group in _grouped(sized)]
    in_process = (rows for job in jobs for rows in derive(job))
    for rows in workers.fan_out(derive, jobs) if total > _WORTH_WORKERS else in_process:
        applier.apply(rows)
        _count_finished(db, home, applier, rows)
        done += rows.bytes_read
        unread += rows.unread
        if progress:
            progress(min(done, total), total)
    if afresh:
        applier.touched, applier.replaced = set(), trees.unsettled(db)
    trees.settle(db, applier.touched, applier.replaced)
    _count(db, applier)
    applier.finish()
    if progress and tasks:
        progress(total, total)
    if afresh:
        applier.set_segments_aside()
    return Work(len(changed), len(gone), done, unread, census)


def _count_finished(db: apsw.Connection, home: str, applier: Applier, rows: Rows) -> None:
    """While the workers are still busy. Those that an ancestor pays for are counted again."""
    pricing.add_rates(db, home, applier.models)
    applier.models.clear()
    if finished := applier.uncounted & rows.signatures.keys():
        tallies.renew(db, finished)
        applier.uncounted -= finished


def _count(db: apsw.Connection, applier: Applier) -> None:
    below = recorded_totals.children(db, applier.replaced | applier.payers)
    paid_otherwise = recorded_totals.settle(db, {*applier.touched, *applier.replaced, *below})
    whole, parts = applier.uncounted | paid_otherwise, applier.uncounted_since
    tallies.renew(db, whole)
    tallies.shift(db, [(f, parts[f], tallies.END_OF_TIME) for f in parts.keys() - whole], 1)


def _stored(db: apsw.Connection, path: str) -> tuple[int, bytes | None]:
    """A known file's number and cursor."""
    found: tuple[int, bytes | None] = db.execute(
        "SELECT file, cursor FROM _files LEFT JOIN _cursors USING (file) WHERE path = ?", (path,)
    ).get
    return found


def _numbered(db: apsw.Connection, task: Task) -> Task:
    if task.file != _UNNUMBERED:
        return task
    path = task.path
    project = f"{path}/".split("/")[1]
    session_id = "" if path.endswith(layout.ANNOTATIONS) else layout.session_id_of(path)
    db.execute(_ADD_FILE, astuple(FileRow(None, path, project, session_id, scan.UNREADABLE)))
    return task._replace(file=db.last_insert_rowid())


def _oldest_first(home: str, tasks: list[Task], is_ours: bool) -> list[tuple[Task, int]]:
    """Each task with its unread bytes. In this order, recent passages get high ids."""
    dated, last_change = [], 0
    for task in tasks:
        try:
            found = os.stat(f"{home}/{task.path}")
        except OSError:  # reading it will say why
            dated.append((0, task, 0))
            continue
        read = decode_cursor(task.cursor).state.head.end if task.cursor else 0
        dated.append((found.st_mtime_ns, task, max(found.st_size - read, 0) or found.st_size))
        if found.st_size <= read or not (read or is_ours):  # we rewrite nothing in place
            last_change = max(last_change, found.st_ctime_ns)
    # File times move in ticks. A file rewritten again within the tick would look unchanged.
    if (rest := min(last_change - time.time_ns(), 0) + _CLOCK_TICK_NS) > 0:
        time.sleep(rest / 1e9)
    return [(task, size) for _, task, size in sorted(dated, key=lambda entry: entry[0])]


def _grouped(sized: list[tuple[Task, int]]) -> Iterator[list[Task]]:
    group: list[Task] = []
    total = 0
    for task, size in sized:
        group.append(task)
        total += size
        if total >= _BYTES_A_JOB:
            yield group
            group, total = [], 0
    if group:
        yield group
