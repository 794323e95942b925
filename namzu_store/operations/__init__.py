"""What spans records or logs, a file for each."""

from typing import TYPE_CHECKING

from namzu_store import lazy

if TYPE_CHECKING:
    from namzu_store.operations import (
        archive,
        backup,
        children,
        create,
        delete,
        fork,
        handoff,
        link,
        move,
        notes,
        recovery,
        repair,
        retention,
        spawn,
        summarize,
        threads,
        verify,
        workspaces,
        writers,
    )

    __all__ = [
        "archive",
        "backup",
        "children",
        "create",
        "delete",
        "fork",
        "handoff",
        "link",
        "move",
        "notes",
        "recovery",
        "repair",
        "retention",
        "spawn",
        "summarize",
        "threads",
        "verify",
        "workspaces",
        "writers",
    ]
else:
    __getattr__ = lazy.submodules(__name__)
