"""Imports a bundle. A session that is here already only ever grows."""

import os
from collections import Counter
from itertools import zip_longest

from namzu_store.errors import DamagedDataError, NamzuError, RefusedError, StorageError
from namzu_store.log import bundles, disk, layout
from namzu_store.log.appender import Appender
from namzu_store.log.reader import LogFile
from namzu_store.model import ImportReport, Problem
from namzu_store.sessions import unpacking
from namzu_store.sessions.context import Context
from namzu_store.sessions.unpacking import Packed
from namzu_store.transfer import lines
from namzu_store.transfer.events import report_of


def import_bundle(context: Context, path: str, dry_run: bool) -> ImportReport:
    counts, problems = Counter[str](), list[Problem]()
    with disk.reporting("import", path):
        bundles.unpack(path, None)  # a bad bundle must leave the home as it was
        with unpacking.staged(context, path, in_home=not dry_run) as (sessions, files):
            for packed in sessions:
                _check_tenant(context, packed)
            for packed in sessions:
                try:
                    outcome, messages = _bring_in(context, packed, files, dry_run)
                    counts.update({outcome: 1, "messages": messages})
                except StorageError:
                    raise
                except NamzuError as error:
                    lines.report(problems, f"{path}:{packed.name}", None, error)
    return report_of(counts, problems)


def _check_tenant(context: Context, packed: Packed) -> None:
    with LogFile(packed.log) as log:
        start = log.start()
    tenant_id = start.tenant_id.lower() if start and start.tenant_id else None
    context.check_tenant(tenant_id, f"session {packed.id}")
    context.find(packed.id)


def _messages(path: str) -> int:
    with LogFile(path) as log:
        return len(
            {getattr(record, "message_id", None) for record in log.records(intact=True)} - {None}
        )


def _shared_length(ours: str, theirs: str) -> int | None:
    """The length of the shorter file, if the longer starts with it."""
    for left, right in zip_longest(disk.chunks(ours), disk.chunks(theirs), fillvalue=b""):
        if not (left.startswith(right) or right.startswith(left)):
            return None
    return min(os.path.getsize(ours), os.path.getsize(theirs))


def _bring_in(
    context: Context, packed: Packed, files: dict[str, str], dry_run: bool
) -> tuple[str, int]:
    place = context.locate(packed.id, walk=False)
    log = place.warm().path if place else f"{context.home}/{packed.name}"
    if not os.path.exists(log):
        if not dry_run:
            _add(context, packed, files, log)
        return "added", _messages(packed.log)
    lock = None if dry_run else Appender.open(log, packed.id, durable=True, wait=0)
    try:
        shared = _shared_length(log, packed.log)
        if shared is None:
            message = f"session {packed.id} went another way in this home, which keeps its own"
            raise DamagedDataError(message, path=log)
        if shared == os.path.getsize(packed.log):
            return "unchanged", 0
        added = _messages(packed.log) - _messages(log)
        if lock:
            unpacking.install(context, packed, log)
        return "updated", added
    finally:
        if lock:
            lock.close()


def _add(context: Context, packed: Packed, files: dict[str, str], log: str) -> None:
    slug = layout.slug_of(packed.name)
    folder = layout.project_folder(context.home, slug)
    with context.structure():
        if os.path.exists(log):
            raise RefusedError(
                f"session {packed.id} arrived meanwhile; import again", reason="exists"
            )
        disk.make_folders(folder)
        if described := files.get(f"{layout.PROJECTS}/{slug}/{layout.PROJECT_FILE}"):
            disk.publish(f"{folder}/{layout.PROJECT_FILE}", disk.chunks(described))
            context.changed(f"{folder}/{layout.PROJECT_FILE}")
        unpacking.install(context, packed, log)
