"""Keeps a root's children out of its folder while it has no log.

The Namzu SDK's terminal app deletes a session folder that has no log beside it, with all that
is in it. It passes over a name with a dot.
"""

import os

from namzu_store.log import disk, layout, scan


def _is_root(home: str, log: str) -> bool:
    return layout.relative(home, log).count("/") == 2


def logs_in(home: str, folder: str) -> list[str]:
    names = scan.Scan(home).add([layout.relative(home, folder)]).files
    return [f"{home}/{name}" for name in names if not name.endswith(layout.ANNOTATIONS)]


def exposed(home: str, log: str) -> list[str]:
    """The logs that must move before this one goes."""
    return logs_in(home, layout.children_folder(log)) if _is_root(home, log) else []


def move_in(home: str, log: str) -> bool:
    """Returns whether there was anything to move."""
    if is_needed := bool(exposed(home, log)):
        _move(layout.children_folder(log), layout.shelter(log))
    return is_needed


def move_out(log: str) -> None:
    if os.path.isdir(layout.shelter(log)):
        disk.make_folders(layout.session_folder(log))
        _move(layout.shelter(log), layout.children_folder(log))


def place_for(home: str, log: str) -> str:
    """Where a nested log that arrives is safe."""
    parts = layout.relative(home, log).split("/")
    root = f"{home}/{'/'.join(parts[:3])}{layout.LOG}"
    if len(parts) < 5 or parts[3] != layout.SUBAGENTS or os.path.exists(root):
        return log
    return "/".join([layout.shelter(root), *parts[4:]])


def _move(source: str, target: str) -> None:
    disk.remove_if_empty(target)
    if os.path.exists(target):
        disk.merge(source, target)
        disk.remove_if_empty(source)
    else:
        disk.move(source, target)
