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
        delete_tenant,
        find_secrets,
        fork,
        handoff,
        link,
        move,
        notes,
        recovery,
        redact,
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
        "delete_tenant",
        "find_secrets",
        "fork",
        "handoff",
        "link",
        "move",
        "notes",
        "recovery",
        "redact",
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
