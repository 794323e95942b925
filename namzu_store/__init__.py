"""A durable, searchable store for the history of AI agent sessions.

All that is public is listed here, in `namzu_store.transfer` and in `namzu_store.adapters`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from namzu_store.errors import (
    AmbiguousIdError,
    ClosedError,
    DamagedDataError,
    InvalidInputError,
    LimitExceededError,
    MutationNotApplicableError,
    NamzuError,
    NewerFormatError,
    NotFoundError,
    QueryError,
    RefusedError,
    SessionAlreadySummarizedError,
    SessionBusyError,
    StorageError,
    TenantIsolationError,
    TurnStateError,
    VersionConflictError,
    WorkspaceError,
)
from namzu_store.model import (
    Actor,
    Attribution,
    Body,
    Checkpoint,
    CompletedTool,
    DataEntry,
    Decision,
    Deliverable,
    Drill,
    Edge,
    Entry,
    ExternalRef,
    Handoff,
    Hit,
    ImportReport,
    KeyDecision,
    LogRecord,
    Note,
    NotePage,
    Problem,
    Project,
    RepairReport,
    Replay,
    Session,
    StatsRow,
    Status,
    Summary,
    SyncReport,
    Thread,
    ToolResponse,
    TreeNode,
    TurnInfo,
    Workspace,
    WorkspaceSpec,
    WorkspaceState,
)
from namzu_store.sessions.view import View
from namzu_store.store import Store, open

if TYPE_CHECKING:
    from namzu_store.index.watch.watcher import Watcher
    from namzu_store.sessions.places import SessionFiles
    from namzu_store.sessions.turn import Turn
    from namzu_store.sessions.writer import SessionWriter
    from namzu_store.workspaces.driver import WorkspaceDriver, WorkspaceRequest
    from namzu_store.workspaces.shared import SharedFolder

__all__ = [
    "Actor",
    "AmbiguousIdError",
    "Attribution",
    "Body",
    "Checkpoint",
    "ClosedError",
    "CompletedTool",
    "DamagedDataError",
    "DataEntry",
    "Decision",
    "Deliverable",
    "Drill",
    "Edge",
    "Entry",
    "ExternalRef",
    "Handoff",
    "Hit",
    "ImportReport",
    "InvalidInputError",
    "KeyDecision",
    "LimitExceededError",
    "LogRecord",
    "MutationNotApplicableError",
    "NamzuError",
    "NewerFormatError",
    "NotFoundError",
    "Note",
    "NotePage",
    "Problem",
    "Project",
    "QueryError",
    "RefusedError",
    "RepairReport",
    "Replay",
    "Session",
    "SessionAlreadySummarizedError",
    "SessionBusyError",
    "SessionFiles",
    "SessionWriter",
    "SharedFolder",
    "StatsRow",
    "Status",
    "StorageError",
    "Store",
    "Summary",
    "SyncReport",
    "TenantIsolationError",
    "Thread",
    "ToolResponse",
    "TreeNode",
    "Turn",
    "TurnInfo",
    "TurnStateError",
    "VersionConflictError",
    "View",
    "Watcher",
    "Workspace",
    "WorkspaceDriver",
    "WorkspaceError",
    "WorkspaceRequest",
    "WorkspaceSpec",
    "WorkspaceState",
    "open",
]

_LOADED_ON_USE = {
    "SessionWriter": "sessions.writer",
    "Turn": "sessions.turn",
    "Watcher": "index.watch.watcher",
    "SessionFiles": "sessions.places",
    "SharedFolder": "workspaces.shared",
    "WorkspaceDriver": "workspaces.driver",
    "WorkspaceRequest": "workspaces.driver",
}


def __getattr__(name: str) -> object:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)
