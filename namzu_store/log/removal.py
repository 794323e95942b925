"""Removes a log and its side files."""

import os
from contextlib import suppress

from namzu_store.log import disk, layout


def remove_log(log: str) -> None:
    """Children that live in the session's folder are sessions of their own, and stay.

    So do the annotations of a session that goes into cold storage.
    """
    with suppress(FileNotFoundError):
        _remove_other_names(log)
    disk.remove(log, durable=True)  # first, so that no log is left without its side files
    disk.remove_tree(layout.session_folder(log), sparing=layout.SUBAGENTS)
    disk.remove(layout.child_meta(log), durable=True)
    if not any(map(os.path.lexists, (layout.log_of(log), layout.tombstone_of(log)))):
        with suppress(FileNotFoundError):
            _remove_other_names(annotations := layout.annotations_of(log))
            disk.remove(annotations, durable=True)


def _remove_other_names(log: str) -> None:
    """A crash just after a log was given its name leaves the temporary one too."""
    found = os.stat(log)
    for entry in list(os.scandir(os.path.dirname(log))) if found.st_nlink > 1 else ():
        if entry.name.startswith(disk.TEMPORARY) and entry.inode() == found.st_ino:
            disk.remove(entry.path)
