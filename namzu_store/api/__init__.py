"""The public classes. They check arguments, call an operation or a query, and carry the docs."""

from typing import TYPE_CHECKING

from namzu_store import lazy

if TYPE_CHECKING:
    from namzu_store.api import (
        archive,
        delegation,
        files,
        memory,
        projects,
        replay,
        threads,
        watcher,
        workspaces,
        writer,
    )

    __all__ = [
        "archive",
        "delegation",
        "files",
        "memory",
        "projects",
        "replay",
        "threads",
        "watcher",
        "workspaces",
        "writer",
    ]
else:
    __getattr__ = lazy.submodules(__name__)
