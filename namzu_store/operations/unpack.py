"""Puts sessions from a checked bundle into a home."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from namzu_store.engine import annotations
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.log import bundles, disk, hints, layout


class Packed(NamedTuple):
    """A session in a bundle. `side_files` go by what follows the session's id in their name."""

    id: str
    name: str
    log: str
    side_files: dict[str, str]


@contextmanager
def staged(
    home: Home, bundle: str, *, in_home: bool = True
) -> Iterator[tuple[list[Packed], dict[str, str]]]:
    """The bundle's sessions, and all its files by name, under private names."""
    staging = disk.temporary_beside(f"{home.path if in_home else tempfile.gettempdir()}/")
    disk.make_folder(staging)
    try:
        files = bundles.unpack(bundle, staging)
        sessions = {
            layout.session_folder(name): Packed(session_id, name, path, {})
            for name, path in files.items()
            if name.endswith(layout.LOG) and (session_id := _session_at(name))
        }
        for name, path in files.items():
            folder = name.removesuffix(".meta.json").removesuffix(layout.ANNOTATIONS)
            while folder and folder not in sessions:
                folder = folder.rpartition("/")[0]
            if folder and not (name.endswith(layout.LOG) and _session_at(name)):
                sessions[folder].side_files[name[len(folder) :]] = path
        yield list(sessions.values()), files
    finally:
        with suppress(OSError):
            disk.remove_tree(staging)


def _session_at(name: str) -> str | None:
    """The id, if a log can stand at this name."""
    *folders, _ = name.split("/")[2:]
    nested = len(folders) % 2 == 0 and set(folders[1::2]) <= {layout.SUBAGENTS}
    in_sessions = all(layout.match_session_entry(folder) for folder in folders[::2])
    return layout.session_id_of(name) if nested and in_sessions else None


def install(home: Home, packed: Packed, log: str) -> None:
    """Side files first: the session is there once its log is."""
    project = layout.project_folder(home.path, layout.slug_of(home.relative(log)))
    targets = {layout.session_folder(log) + end: path for end, path in packed.side_files.items()}
    hints.leave(home.path, packed.id, log)
    for target, path in (targets | {log: packed.log}).items():
        folder = os.path.dirname(target)
        if not f"{os.path.realpath(folder)}/".startswith(f"{os.path.realpath(project)}/"):
            raise OSError(f"{folder} is a link that leads out of the project")
        disk.make_folders(folder, levels=folder[len(project) :].count("/"))
        try:
            if target == layout.annotations_of(log):
                merge_annotations(home, packed, log)
            else:
                disk.replace(target, disk.chunks(path))
        finally:
            home.changed(log)
    home.changed(log)


def merge_annotations(home: Home, packed: Packed, log: str) -> bool:
    """The home may have others, or later ones. Returns whether it got any."""
    theirs = packed.side_files.get(layout.ANNOTATIONS)
    place = Place(packed.id, log, layout.slug_of(home.relative(log)))
    return theirs is not None and annotations.merge(home, place, theirs)
