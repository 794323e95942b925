"""Puts sessions from a checked bundle into a home."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from namzu_store.engine import annotations
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.tenants import Tenant
from namzu_store.log import bundles, digests, disk, hints, layout


class Packed(NamedTuple):
    """A session in a bundle. `side_files` go by what follows the session's id in their name."""

    id: str
    name: str
    log: str
    side_files: dict[str, str]

    @property
    def is_cold(self) -> bool:
        return self.name.endswith(layout.TOMBSTONE)


@contextmanager
def staged(
    home: Home, bundle: str, *, in_home: bool = True
) -> Iterator[tuple[list[Packed], dict[str, str]]]:
    """The bundle's sessions, and all its files by name, under private names."""
    staging = disk.temporary_beside(f"{home.path if in_home else tempfile.gettempdir()}/")
    disk.make_folder(staging)
    try:
        files = bundles.unpack(bundle, staging)
        endings = (layout.LOG, layout.TOMBSTONE) if bundles.BACKUP in files else layout.LOG
        logs = {name for name in files if name.endswith(endings) and layout.is_log_name(name)}
        sessions = {
            layout.session_folder(name): Packed(layout.session_id_of(name) or "", name, path, {})
            for name, path in files.items()
            if name in logs
        }
        for name, path in files.items():
            folder = name.removesuffix(".meta.json").removesuffix(layout.ANNOTATIONS)
            while folder and folder not in sessions:
                folder = folder.rpartition("/")[0]
            if folder and name not in logs:
                sessions[folder].side_files[name[len(folder) :]] = path
        yield list(sessions.values()), files
    finally:
        with suppress(OSError):
            disk.remove_tree(staging)


def shared_length(ours: str, theirs: str) -> int | None:
    """The length of the shorter file, if the longer starts with it."""
    for left, right in zip_longest(disk.chunks(ours), disk.chunks(theirs), fillvalue=b""):
        if not (left.startswith(right) or right.startswith(left)):
            return None
    return min(os.path.getsize(ours), os.path.getsize(theirs))


def _make_folder_for(target: str, top: str) -> None:
    folder = os.path.dirname(target)
    if not f"{os.path.realpath(folder)}/".startswith(f"{os.path.realpath(top)}/"):
        raise OSError(f"{folder} is a link that leads out of {top}")
    disk.make_folders(folder, levels=folder[len(top) :].count("/"))


def add_file(home: Home, name: str, path: str) -> bool:
    """One that is no session's. False if the home has a file of that name."""
    target, top = f"{home.path}/{name}", home.path
    if os.path.lexists(target):
        return False
    if is_projects := name.startswith(f"{layout.PROJECTS}/"):
        disk.make_folders(top := layout.project_folder(home.path, layout.slug_of(name)))
    _make_folder_for(target, top)
    publish = partial(disk.publish, target, disk.chunks(path))
    return home.changing(f"{top}/{layout.PROJECT_FILE}", publish) if is_projects else publish()


def install(home: Home, packed: Packed, log: str) -> None:
    """Side files first: the session is there once its log is."""
    project = layout.project_folder(home.path, layout.slug_of(home.relative(log)))
    targets = {layout.session_folder(log) + end: path for end, path in packed.side_files.items()}
    hints.leave(home.path, packed.id, log)
    state = digests.of(packed.log).state
    for key in {Tenant(state.tenant_id).session_id(ref.public()) for ref in state.refs}:
        if key != packed.id:
            hints.leave_ref(home.path, key)
    for target, path in (targets | {log: packed.log}).items():
        _make_folder_for(target, project)
        if target == layout.annotations_of(log):
            home.changing(log, partial(merge_annotations, home, packed, log))
        else:
            home.changing(log, partial(disk.replace, target, disk.chunks(path)))


def merge_annotations(home: Home, packed: Packed, log: str) -> bool:
    """The home may have others, or later ones. Returns whether it got any."""
    theirs = packed.side_files.get(layout.ANNOTATIONS)
    place = Place(packed.id, log, layout.slug_of(home.relative(log)))
    return theirs is not None and annotations.merge(home, place, theirs)
