"""A durable, searchable store for the history of AI agent sessions.

Start with `open`, which gives a `Store`. Its `create_session` gives a `SessionWriter`, and that
one's `turn` a `Turn`. Times are ISO text in UTC.

All that is public is listed here, and in `namzu_store.aio`, `.transfer` and `.adapters`.
"""

from typing import TYPE_CHECKING

from namzu_store import lazy
from namzu_store.api.filters import Filters
from namzu_store.api.store import Store, open
from namzu_store.api.view import View
from namzu_store.errors import (
    AmbiguousIdError,
    ClosedError,
    DamagedDataError,
    InvalidInputError,
    LimitExceededError,
    LogRewrittenError,
    MutationNotApplicableError,
    NamzuError,
    NewerFormatError,
    NotErasedError,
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
    ActorKind,
    Annotation,
    Attribution,
    BackupReport,
    Body,
    Checkpoint,
    CompletedTool,
    CompletionMode,
    DataEntry,
    Decision,
    DecisionStatus,
    Deliverable,
    DeliverableKind,
    Drill,
    Durability,
    Edge,
    EdgeKind,
    EdgeStatus,
    Entry,
    EntryKind,
    Excerpt,
    ExternalRef,
    FailureMode,
    Handoff,
    Hit,
    HitKind,
    ImportReport,
    KeyDecision,
    LogRecord,
    Message,
    MessageShape,
    Note,
    NoteFormat,
    NotePage,
    NoteStatus,
    Outcome,
    Problem,
    ProblemKind,
    Project,
    RedactReport,
    RefKind,
    RepairReport,
    ReplacementReason,
    Replay,
    SdkObject,
    Secret,
    Session,
    StatsGroup,
    StatsRow,
    Status,
    Summary,
    SyncReport,
    Thread,
    ToolResponse,
    TreeNode,
    TurnInfo,
    TurnStatus,
    Workspace,
    WorkspaceSpec,
    WorkspaceState,
)
from namzu_store.workspaces.driver import WorkspaceDriver, WorkspaceRequest

if TYPE_CHECKING:
    from namzu_store.api.archive import Archive
    from namzu_store.api.delegation import Delegation
    from namzu_store.api.files import SessionFiles
    from namzu_store.api.memory import Memory
    from namzu_store.api.projects import Projects
    from namzu_store.api.replay import Replays
    from namzu_store.api.threads import Threads
    from namzu_store.api.watcher import Watcher
    from namzu_store.api.workspaces import Workspaces
    from namzu_store.api.writer import SessionWriter, Turn
    from namzu_store.workspaces.shared import SharedFolder

__all__ = [
    "Actor",
    "ActorKind",
    "AmbiguousIdError",
    "Annotation",
    "Archive",
    "Attribution",
    "BackupReport",
    "Body",
    "Checkpoint",
    "ClosedError",
    "CompletedTool",
    "CompletionMode",
    "DamagedDataError",
    "DataEntry",
    "Decision",
    "DecisionStatus",
    "Delegation",
    "Deliverable",
    "DeliverableKind",
    "Drill",
    "Durability",
    "Edge",
    "EdgeKind",
    "EdgeStatus",
    "Entry",
    "EntryKind",
    "Excerpt",
    "ExternalRef",
    "FailureMode",
    "Filters",
    "Handoff",
    "Hit",
    "HitKind",
    "ImportReport",
    "InvalidInputError",
    "KeyDecision",
    "LimitExceededError",
    "LogRecord",
    "LogRewrittenError",
    "Memory",
    "Message",
    "MessageShape",
    "MutationNotApplicableError",
    "NamzuError",
    "NewerFormatError",
    "NotErasedError",
    "NotFoundError",
    "Note",
    "NoteFormat",
    "NotePage",
    "NoteStatus",
    "Outcome",
    "Problem",
    "ProblemKind",
    "Project",
    "Projects",
    "QueryError",
    "RedactReport",
    "RefKind",
    "RefusedError",
    "RepairReport",
    "ReplacementReason",
    "Replay",
    "Replays",
    "SdkObject",
    "Secret",
    "Session",
    "SessionAlreadySummarizedError",
    "SessionBusyError",
    "SessionFiles",
    "SessionWriter",
    "SharedFolder",
    "StatsGroup",
    "StatsRow",
    "Status",
    "StorageError",
    "Store",
    "Summary",
    "SyncReport",
    "TenantIsolationError",
    "Thread",
    "Threads",
    "ToolResponse",
    "TreeNode",
    "Turn",
    "TurnInfo",
    "TurnStateError",
    "TurnStatus",
    "VersionConflictError",
    "View",
    "Watcher",
    "Workspace",
    "WorkspaceDriver",
    "WorkspaceError",
    "WorkspaceRequest",
    "WorkspaceSpec",
    "WorkspaceState",
    "Workspaces",
    "open",
]

# A command that only lists would spend a tenth of its time on loading these.
_LOADED_ON_USE = {
    "Archive": "api.archive",
    "Delegation": "api.delegation",
    "SessionFiles": "api.files",
    "Memory": "api.memory",
    "Projects": "api.projects",
    "Replays": "api.replay",
    "Threads": "api.threads",
    "Watcher": "api.watcher",
    "Workspaces": "api.workspaces",
    "SessionWriter": "api.writer",
    "Turn": "api.writer",
    "SharedFolder": "workspaces.shared",
}

if not TYPE_CHECKING:  # or any misspelt name would pass

    def __getattr__(name: str) -> object:
        if name in _LOADED_ON_USE:
            return getattr(lazy.module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)
        if name != "aio":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return lazy.module("namzu_store.aio")  # asyncio is slow to load

    def __dir__() -> list[str]:
        return [*globals(), *_LOADED_ON_USE]
