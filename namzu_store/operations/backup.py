"""Writes all of a home into one bundle while others go on writing.

The home is copied under no lock, and then what changed meanwhile. Only the last of these passes
holds off the changes that span files, so that none is seen in part.
"""

import os
import time
from contextlib import closing
from itertools import chain

from namzu_store import values
from namzu_store.engine import family
from namzu_store.engine.home import Home
from namzu_store.errors import InvalidInputError, RefusedError, warn
from namzu_store.format import ids
from namzu_store.log import bundles, disk, layout, spawn_lock
from namzu_store.log.snapshot import Snapshot
from namzu_store.log.spool import Spool
from namzu_store.model import BackupReport

_PASSES = 5
_SHORT_PASS = 0.1


def backup(home: Home, target: str) -> BackupReport:
    if os.path.exists(target) and not os.path.isfile(target):
        raise InvalidInputError(f"{target} is no plain file; name the file to write the backup to")
    if target.startswith(f"{home.path}/"):
        raise InvalidInputError(f"{target} is in the home; put the backup somewhere else")
    if session_id := _cold_in(home, target):
        raise InvalidInputError(f"{target} is the bundle of session {session_id}; name another")
    with disk.reporting("back up to", target), closing(Spool(os.path.dirname(target))) as spool:
        snapshot = Snapshot(home.path, spool)
        about = values.dumps({"createdAt": ids.now()})
        _copy(home, snapshot)
        files = snapshot.files()
        if len(files) >= bundles.MAX_FILES:
            message = f"{home.path} has over {bundles.MAX_FILES:,} files, more than a backup holds"
            raise RefusedError(message, reason="too_many_files")
        first = bundles.BACKUP, len(about), iter([about])
        copies = ((name, copy.stamp.size, spool.chunks(copy)) for name, copy in files.items())
        disk.replace(target, bundles.pack_members(chain([first], copies)))
        size = os.path.getsize(target)
    for problem in (problems := snapshot.problems()):
        warn(f"{target} is not complete: {problem.log_path}: {problem.detail}")
    logs = [name for name in files if layout.is_log_name(name)]
    cold = sum(name.endswith(layout.TOMBSTONE) for name in logs)
    return BackupReport(target, len(logs), cold, size, problems)


def _cold_in(home: Home, path: str) -> str | None:
    """The session whose bundle a file is. Its name begins with that id."""
    name = os.path.basename(path)[:36]
    place = home.finder.locate(name) if os.path.exists(path) and ids.is_uuid(name) else None
    stone = family.read(place).state.tombstone if place else None
    return name if stone and os.path.realpath(stone.bundle) == path else None


def _copy(home: Home, snapshot: Snapshot) -> None:
    for _ in range(_PASSES):
        changes, began = snapshot.changes(), time.monotonic()
        for name in changes:
            snapshot.take(name)
        if time.monotonic() - began < _SHORT_PASS:
            break
    with home.lock.shared(), spawn_lock.exclusive(home.path):
        for name in snapshot.changes():
            snapshot.take(name)
