"""A session's private temporary folder."""

import os
import stat

from namzu_store import lazy
from namzu_store.errors import WorkspaceError
from namzu_store.lazy import pathlib
from namzu_store.log import disk


def scratch_folder(slug: str, session_id: str) -> "pathlib.Path":
    tempfile = lazy.module("tempfile")  # too slow to load for every command

    top = f"{os.environ.get('TMPDIR') or tempfile.gettempdir()}/namzu-{os.getuid()}"
    with disk.reporting("make", top):
        disk.make_folder(top)
        found = os.lstat(top)
        # Anyone may have made this name first, to read or redirect what goes into it.
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise WorkspaceError(f"{top} is a link, someone else's, or open to others; remove it")
        folder = f"{top}/{slug}/{session_id}/scratchpad"
        disk.make_folder(folder)
    return pathlib.Path(folder)
