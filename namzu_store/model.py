"""The frozen values that the library takes and returns."""

from datetime import date, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

Body = dict[str, Any]
"""A message as a model takes it: `{"role": ..., "content": ...}` and whatever else it holds."""

Moment = str | datetime | date | timedelta
"""A date or a time (UTC if it has no zone), or an age such as `"7d"`."""

Status = Literal[
    "idle", "active", "interrupted", "awaiting_hitl", "awaiting_merge", "locked", "failed",
    "archived",
]  # fmt: skip
EdgeKind = Literal["agent_spawn", "user_handoff", "intervention"]
EdgeStatus = Literal["pending", "active", "idle", "failed", "archived"]
FailureMode = Literal["delegate", "fail_fast"]
CompletionMode = Literal["summary_ref", "merge_back"]
Outcome = Literal["succeeded", "partial", "failed"]
NoteFormat = Literal["text", "markdown", "json"]
NoteStatus = Literal["active", "archived"]


class ExternalRef(Struct, frozen=True):
    """Another system's name for a session."""

    protocol: str
    external_id: str
    kind: str = "session"


class Actor(Struct, frozen=True):
    """Who owns a session or did something to it."""

    id: str
    kind: Literal["user", "agent", "system"] = "user"


class WorkspaceSpec(Struct, frozen=True):
    """A request for a workspace. The label defaults to the session's id."""

    kind: str = "git-worktree"
    base_ref: str = "HEAD"
    label: str | None = None


class Workspace(Struct, frozen=True):
    """A folder to work in. `details` belongs to its driver."""

    kind: str
    path: str
    details: dict[str, str] = {}


class WorkspaceState(Struct, frozen=True):
    exists: bool
    ref: str | None = None
    dirty: bool = False


class Deliverable(Struct, frozen=True, omit_defaults=True):
    """A `file` (path, sha256, size), a session's `summary` (session_id), a `message`
    (session_id, message_id) or a `blob` (uri)."""

    kind: Literal["file", "summary", "message", "blob"]
    path: str | None = None
    sha256: str | None = None
    size: int | None = None
    session_id: str | None = None
    message_id: str | None = None
    uri: str | None = None


class KeyDecision(Struct, frozen=True):
    at: str
    text: str


class Summary(Struct, frozen=True):
    id: str
    outcome: Outcome
    text: str
    at: str
    verdict: str | None = None
    key_decisions: tuple[KeyDecision, ...] = ()
    deliverables: tuple[Deliverable, ...] = ()


class Edge(Struct, frozen=True):
    """How a session hangs from its parent."""

    parent_id: str
    spawned_at: str
    kind: EdgeKind = "agent_spawn"
    status: EdgeStatus = "active"
    description: str | None = None
    spawned_by: Actor | None = None
    tool_call_id: str | None = None
    failure_mode: FailureMode = "delegate"
    completion_mode: CompletionMode = "summary_ref"
    group: str | None = None
    follows_up: Deliverable | None = None


class ToolResponse(Struct, frozen=True):
    """A replay mutation: the answer to a tool call that was still pending."""

    call_id: str
    content: Any
    is_error: bool = False


class Attribution(Struct, frozen=True):
    """Where a replay or fork came from."""

    session_id: str
    at: str
    through_seq: int
    checkpoint_id: str | None = None
    mutations: tuple[ToolResponse, ...] = ()


class Session(Struct, frozen=True):
    """A session's facts. `tokens` and `cost` are its own; `cost` is None when unknown."""

    id: str
    project: str
    cwd: str | None
    parent_id: str | None
    root_id: str
    depth: int
    title: str | None
    status: Status
    archived: bool
    created_at: str
    updated_at: str
    turns: int
    messages: int
    tool_calls: int
    tokens: int
    cost: float | None
    records: int
    log_path: str
    model: str | None
    damaged: bool
    edge: Edge | None
    tenant: str | None = None
    thread: str | None = None
    tags: tuple[str, ...] = ()
    refs: tuple[ExternalRef, ...] = ()
    actor: Actor | None = None
    previous_actors: tuple[Actor, ...] = ()
    owner_version: int = 0
    workspace: Workspace | None = None
    summary: Summary | None = None
    forked_from: Attribution | None = None
    bundle: str | None = None

    @property
    def cursor(self) -> str:
        """Pass as `after` to `sessions` for the page that follows this session."""
        return f"{self.updated_at}|{self.id}"


class Drill(Struct, frozen=True):
    session: Session
    ancestry: list[Session]
    children: list[Session]


class TreeNode(Struct, frozen=True):
    """A session `level` steps below the top of a tree, with the totals of its subtree."""

    session: Session
    level: int
    total_tokens: int
    total_cost: float | None


class TurnInfo(Struct, frozen=True):
    id: str
    status: str
    model: str | None
    started_at: str
    ended_at: str | None
    tokens: int
    cost: float | None


class Hit(Struct, frozen=True):
    """A passage that a search found. `highlights` are (start, end) places in `snippet`."""

    session_id: str
    seq: int
    snippet: str
    highlights: tuple[tuple[int, int], ...]
    kind: str
    ts: str
    title: str | None
    project: str
    score: float


class StatsRow(Struct, frozen=True):
    """Totals for one day, project, model or tool. Tools have no tokens or cost of their own."""

    key: str | None
    turns: int
    tokens: int | None
    cost: float | None
    tool_calls: int
    tool_errors: int


class Problem(Struct, frozen=True):
    """Something wrong in a file. In a log, `seq` is also the line number."""

    log_path: str
    kind: str
    seq: int | None
    detail: str


class SyncReport(Struct, frozen=True):
    sessions: int
    files_read: int
    files_removed: int
    bytes_read: int
    problems: list[Problem]


class RepairReport(Struct, frozen=True):
    """`original` is where the damaged file was kept; None on a dry run or with no damage."""

    session_id: str
    log_path: str
    cause: str | None
    records: int
    unreadable_lines: list[int]
    original: str | None = None


class LogRecord(Struct, frozen=True):
    """One line of a log; `data` is all of it."""

    seq: int
    type: str
    ts: str
    data: dict[str, Any]


class Entry(Struct, frozen=True):
    """A step of a transcript for people.

    `kind` is prompt, answer, reasoning, system, tool_call, tool_result, compaction, child,
    notice or damage. `name` is a tool's name or a child's id.
    """

    seq: int
    ts: str
    kind: str
    text: str
    name: str | None = None
    is_error: bool = False
    message_id: str | None = None
    call_id: str | None = None
    body: Body | None = None


class DataEntry(Struct, frozen=True):
    seq: int
    ts: str
    value: Any


class Project(Struct, frozen=True):
    slug: str
    cwd: str | None
    name: str
    tenant: str | None = None
    max_depth: int = 4
    max_width: int = 8
    max_intervention_depth: int = 10


class Thread(Struct, frozen=True):
    id: str
    name: str
    project: str
    created_at: str
    archived: bool = False


class Note(Struct, frozen=True):
    id: str
    project: str
    title: str
    content: str
    created_at: str
    updated_at: str
    summary: str = ""
    format: NoteFormat = "text"
    tags: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}
    status: NoteStatus = "active"


class NotePage(Struct, frozen=True):
    notes: list[Note]
    total: int


class Handoff(Struct, frozen=True):
    id: str
    owner_version: int
    recipients: tuple[Actor, ...]
    child_ids: tuple[str, ...]
    previous_actor: Actor | None = None


class Checkpoint(Struct, frozen=True):
    id: str
    session_id: str
    turn_id: str
    iteration: int
    through_seq: int
    created_at: str
    tokens: int
    state: Any = None


class CompletedTool(Struct, frozen=True):
    call_id: str
    name: str | None
    result: Any
    is_error: bool


class Decision(Struct, frozen=True):
    """A question that a paused turn waits on."""

    id: str
    session_id: str
    turn_id: str | None
    request: dict[str, Any]
    requested_at: str
    deadline_at: str | None = None


class Replay(Struct, frozen=True):
    messages: list[Body]
    checkpoint: Checkpoint | None
    attribution: Attribution


class ImportReport(Struct, frozen=True):
    """Counts of sessions, and each file or line that could not be read."""

    added: int
    updated: int
    unchanged: int
    messages: int
    unreadable: list[Problem]
