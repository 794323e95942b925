"""Marks of imported sessions that were deleted, so that the next import leaves them out."""

import os

from namzu_store.log import disk, layout


def mark(home: str, session_ids: list[str], tenant_id: str | None) -> None:
    """It can be done twice. Their names are hashes, and they hold only their tenant's id."""
    paths = [layout.deletion_mark(home, session_id) for session_id in session_ids]
    if not paths:
        return
    disk.make_folders(os.path.dirname(paths[0]), levels=2)
    for path in paths:
        if tenant_id:
            disk.publish(path, [tenant_id.encode()])
        elif not os.path.exists(path):
            os.close(disk.create(path))
    disk.sync_folder(os.path.dirname(paths[0]))


def is_marked(home: str, session_id: str) -> bool:
    try:
        os.stat(layout.deletion_mark(home, session_id))
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def unmark(home: str, session_id: str) -> None:
    disk.remove(layout.deletion_mark(home, session_id))
