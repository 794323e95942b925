"""The frozen values that the library takes and returns."""

import os
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from typing import Any, Literal, Protocol

from msgspec import Struct

Body = dict[str, Any]
"""A message as a model takes it: `{"role": ..., "content": ...}` and whatever else it holds."""


class SdkObject(Protocol):
    """An object of a vendor's SDK, or any other model of pydantic's. It is stored as its JSON."""

    def model_dump(self) -> Any:
        """Return the object's fields."""


Message = Mapping[str, object] | SdkObject | str
"""What may be given as a message: a body, a vendor's TypedDict or object, or what a user said."""

PathLike = str | os.PathLike[str]
Progress = Callable[[int, int], None]
"""Called with how much is done and how much there is."""

Moment = str | datetime | date | timedelta
"""A date or a time (UTC if it has no zone), an age such as `"7d"`, `"today"` or `"yesterday"`."""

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
ActorKind = Literal["user", "agent", "system"]
DeliverableKind = Literal["file", "summary", "message", "blob"]
DecisionStatus = Literal["pending", "resolved", "expired"]
Durability = Literal["full", "process"]
RefKind = Literal["session", "thread", "context", "turn"]
MessageShape = Literal["openai", "anthropic"]
RequestType = Literal["plan_approval", "tool_review", "iteration_checkpoint", "user_question"]
StatsGroup = Literal[
    "day", "week", "month", "project", "model", "agent", "session", "tenant", "branch", "tool",
]  # fmt: skip
TurnStatus = Literal["open", "paused", "completed", "cancelled", "failed"]
HitKind = Literal["title", "prompt", "answer", "system", "tool_call", "tool_result", "summary"]
EntryKind = Literal[
    "prompt", "answer", "reasoning", "system", "tool_call", "tool_result", "compaction", "child",
    "notice", "damage",
]  # fmt: skip
ReplacementReason = Literal[
    "history-repair", "guardrail_blocked", "guardrail_rewritten", "review", "pin-slot",
    "outstanding_work", "structured_output",
]  # fmt: skip
ProblemKind = Literal[
    "broken_chain", "line_too_long", "too_deep", "crlf", "bom", "empty_log", "no_session_started",
    "newer_format", "bad_spill", "bad_record", "duplicate", "cycle", "unreadable",
    "no_project_file", "bad_project_file", "legacy_layout", "missing_bundle", "bad_bundle",
    "torn_tail", "index_mismatch",
]  # fmt: skip

MAX_TAGS = 256


class ExternalRef(Struct, frozen=True):
    """Another system's name for a session.

    Attributes:
        protocol: The system, in a word of your choice.
        external_id: Any string.
        kind: What it names in that system. `turn` is only read, from the SDK's logs.
    """

    protocol: str
    external_id: str
    kind: RefKind = "session"


class Actor(Struct, frozen=True):
    """Who owns a session, or did something to it.

    Attributes:
        id: Your own id for them.
        kind: What they are.
    """

    id: str
    kind: ActorKind = "user"


class WorkspaceSpec(Struct, frozen=True):
    """A request for a workspace.

    Attributes:
        kind: `git-worktree`, `shared`, or one that you registered.
        base_ref: The commit that a worktree starts from.
        label: The folder's name. By default the session's id.
    """

    kind: str = "git-worktree"
    base_ref: str = "HEAD"
    label: str | None = None


class Workspace(Struct, frozen=True):
    """A folder to work in.

    Attributes:
        kind: Names its driver.
        path: Where it is.
        details: Belongs to the driver.
    """

    kind: str
    path: str
    details: dict[str, str] = {}


class WorkspaceState(Struct, frozen=True):
    """What a driver finds of a workspace.

    Attributes:
        exists: Whether it is there.
        ref: The branch or commit that it is on.
        dirty: Whether it has uncommitted work.
    """

    exists: bool
    ref: str | None = None
    dirty: bool = False


class Deliverable(Struct, frozen=True, omit_defaults=True):
    """Something that a session made.

    Attributes:
        kind: Says which of the other fields it needs.
        path: Of a `file`.
        sha256: Of a `file`.
        size: Of a `file`, in bytes.
        session_id: Of a `summary` or a `message`.
        message_id: Of a `message`.
        uri: Of a `blob`.
    """

    kind: DeliverableKind
    path: str | None = None
    sha256: str | None = None
    size: int | None = None
    session_id: str | None = None
    message_id: str | None = None
    uri: str | None = None


class KeyDecision(Struct, frozen=True):
    """A decision that a summary records.

    Attributes:
        at: When it was made.
        text: What was decided.
    """

    at: str
    text: str


class Summary(Struct, frozen=True):
    """How a session ended. It never changes.

    Attributes:
        id: The summary's own id.
        outcome: How the work went.
        text: The summary itself.
        at: When it was recorded.
        verdict: The outcome in a few words.
        key_decisions: What was decided.
        deliverables: What was made.
    """

    id: str
    outcome: Outcome
    text: str
    at: str
    verdict: str | None = None
    key_decisions: tuple[KeyDecision, ...] = ()
    deliverables: tuple[Deliverable, ...] = ()


class Edge(Struct, frozen=True):
    """How a session hangs from its parent.

    Attributes:
        parent_id: The parent.
        spawned_at: When it became a child.
        kind: How it did.
        status: `pending` and `active` count against the project's width.
        description: The child's task.
        spawned_by: Who started it.
        tool_call_id: The call that asked for it.
        failure_mode: Stored for your runtime to act on.
        completion_mode: Stored for your runtime to act on.
        group: The id of the broadcast that made it.
        follows_up: What an intervention follows up.
    """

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
    """The answer that a replay puts in for a tool call that was still pending.

    Attributes:
        call_id: The call.
        content: Its result.
        is_error: Whether it failed.
    """

    call_id: str
    content: Any
    is_error: bool = False


class Attribution(Struct, frozen=True):
    """Where a replay or a fork came from.

    Attributes:
        session_id: The source.
        at: When it was made.
        through_seq: The last line of the source that it has.
        checkpoint_id: The checkpoint that it started from.
        mutations: The answers that were put in.
    """

    session_id: str
    at: str
    through_seq: int
    checkpoint_id: str | None = None
    mutations: tuple[ToolResponse, ...] = ()


class Session(Struct, frozen=True):
    """What is known about a session.

    Attributes:
        id: A UUID.
        project: The project's slug.
        cwd: The directory that it ran in.
        parent_id: Its parent, if it has one.
        root_id: The top of its tree.
        depth: 0 for a root.
        title: As set, or else the start of the first prompt.
        status: What it is doing.
        archived: Whether lists leave it out.
        created_at: When it began.
        updated_at: When it was last written to.
        turns: How many it has.
        messages: How many it has.
        tool_calls: How many it made.
        tokens: Its own, without its children's.
        cost: Its own, in dollars, as it was recorded. None when unknown.
        records: The lines of its log.
        log_path: Relative to the home.
        model: Of its last turn.
        damaged: Whether its log is intact only so far.
        edge: How it hangs from its parent.
        tenant: Whose it is.
        thread: The thread that it is in.
        tags: Its labels.
        refs: Other systems' names for it.
        actor: Who owns it.
        previous_actors: Who did before, oldest first.
        owner_version: Goes up with each handoff.
        workspace: The folder that it works in.
        summary: How it ended.
        forked_from: Its source, if it is a fork.
        bundle: Its bundle, while it is in cold storage.
        agent: The name of the program or framework that ran it.
        branch: The git branch that it was last on.
        estimated_cost: `cost`, and list prices for the rest. None when nothing has a price.
        unpriced_tokens: Those that neither covers.
        turns_without_usage: Those with an answer, of which no usage was recorded.
        covered_tokens: Tokens whose cost is in the recorded total of a session above.
        metadata: Your own fields.
    """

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
    agent: str | None = None
    branch: str | None = None
    estimated_cost: float | None = None
    unpriced_tokens: int = 0
    turns_without_usage: int = 0
    covered_tokens: int = 0
    metadata: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash(self.id)  # the fields' own would fail on a dict

    @property
    def cursor(self) -> str:
        """What to pass as `after` to `sessions` for the page that follows this session."""
        return f"{self.updated_at}|{self.id}"


class Drill(Struct, frozen=True):
    """A session with its relatives.

    Attributes:
        session: The session.
        ancestry: From the root down to the session itself.
        children: In the order of their spawning.
    """

    session: Session
    ancestry: list[Session]
    children: list[Session]


class TreeNode(Struct, frozen=True):
    """A session in a tree.

    Attributes:
        session: The session.
        level: Its steps below the top of the tree.
        total_tokens: Its own and those of all below it.
        total_cost: The same in dollars, as they were recorded. None when unknown.
        total_estimated_cost: The same of `estimated_cost`.
        total_unpriced_tokens: The same of `unpriced_tokens`.
        total_turns_without_usage: The same of `turns_without_usage`.
    """

    session: Session
    level: int
    total_tokens: int
    total_cost: float | None
    total_estimated_cost: float | None = None
    total_unpriced_tokens: int = 0
    total_turns_without_usage: int = 0


class TurnInfo(Struct, frozen=True):
    """What is known about a turn.

    Attributes:
        id: A UUID.
        status: How it stands or ended.
        model: The model that it started with.
        started_at: When it began.
        ended_at: None while it is open or paused.
        tokens: What it used.
        cost: In dollars, as it was recorded with this turn. None when unknown.
        estimated_cost: What its calls cost, as recorded or else at list prices.
        unpriced_tokens: Those that have no price.
        lacks_usage: Whether it has an answer, of which no usage was recorded.
        inherited: Whether it is a fork's copy of another session's turn.
        number: 1, 2, 3 and so on, in its session.
        seq: The line that starts it.
        models: Those that it called, by name.
        covered_tokens: Tokens whose cost is in the recorded total of a session above.
    """

    id: str
    status: TurnStatus
    model: str | None
    started_at: str
    ended_at: str | None
    tokens: int
    cost: float | None
    estimated_cost: float | None = None
    unpriced_tokens: int = 0
    lacks_usage: bool = False
    inherited: bool = False
    number: int = 0
    seq: int = 0
    models: tuple[str, ...] = ()
    covered_tokens: int = 0


class Hit(Struct, frozen=True):
    """A passage that a search found.

    Attributes:
        session_id: The session that it is in.
        seq: Its line in the log.
        snippet: One line of it, around the first match.
        highlights: The (start, end) of each match in `snippet`.
        kind: What the passage is.
        ts: When it was written.
        title: The session's title.
        project: The project's slug.
        score: Higher is better.
        message_id: The message that it is, if it is one.
        cursor: What to pass as `after` to the same `search` for the page that follows this hit.
    """

    session_id: str
    seq: int
    snippet: str
    highlights: tuple[tuple[int, int], ...]
    kind: HitKind
    ts: str
    title: str | None
    project: str
    score: float
    message_id: str | None = None
    cursor: str = ""


class StatsRow(Struct, frozen=True):
    """The totals of one period, project, model, agent, session, tenant, branch or tool.

    Attributes:
        key: Which one. A week is named by its Monday, and a project by its slug.
        turns: How many began.
        tokens: None for a tool, which has none of its own.
        cost: In dollars, as they were recorded. None when unknown, and for a tool.
        tool_calls: How many were made.
        tool_errors: How many failed.
        prompt_tokens: The tokens of input, those of the cache included.
        completion_tokens: The tokens of output, reasoning included.
        cached_tokens: The input tokens that were read from a cache.
        cache_write_tokens: The input tokens that were written to a cache.
        estimated_cost: `cost`, and list prices for the rest. None when nothing has a price.
        unpriced_tokens: Those that neither covers.
        unpriced_models: Their models.
        turns_without_usage: Those with an answer, of which no usage was recorded.
        name: A project's name, or a session's title.
        covered_tokens: Tokens whose cost is in the recorded total of a session above.
    """

    key: str | None
    turns: int
    tokens: int | None
    cost: float | None
    tool_calls: int
    tool_errors: int
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated_cost: float | None = None
    unpriced_tokens: int = 0
    unpriced_models: tuple[str, ...] = ()
    turns_without_usage: int = 0
    name: str | None = None
    covered_tokens: int = 0


class Problem(Struct, frozen=True):
    """Something that is wrong in a file.

    Attributes:
        log_path: The file. In a home it is relative to that.
        kind: What is wrong, in a fixed word.
        seq: The line's number.
        detail: What is wrong, for people.
    """

    log_path: str
    kind: ProblemKind
    seq: int | None
    detail: str


class SyncReport(Struct, frozen=True):
    """What a sync or a rebuild did.

    Attributes:
        sessions: How many the index now has.
        files_read: Those that were new or changed.
        files_removed: Those that were gone.
        bytes_read: Of logs.
        problems: All that the index knows of.
    """

    sessions: int
    files_read: int
    files_removed: int
    bytes_read: int
    problems: list[Problem]


class RepairReport(Struct, frozen=True):
    """What a repair did, or would do.

    Attributes:
        session_id: The session.
        log_path: Its log, relative to the home.
        cause: The first damage. None if there was none.
        records: How many the log now has.
        unreadable_lines: The numbers of those that were left out.
        original: Where the damaged file is kept. None on a dry run.
    """

    session_id: str
    log_path: str
    cause: str | None
    records: int
    unreadable_lines: list[int]
    original: str | None = None


class BackupReport(Struct, frozen=True):
    """What a backup holds.

    Attributes:
        path: Its file.
        sessions: How many it has.
        cold: How many of those are in cold storage.
        size: The file's bytes.
        problems: What it lacks, because that could not be read.
    """

    path: str
    sessions: int
    cold: int
    size: int
    problems: list[Problem]


class RedactReport(Struct, frozen=True):
    """What a redaction changed.

    Attributes:
        sessions: The ids of those that held the text.
        files: The other files that did, such as a project's log, relative to the home.
        places: How often it was replaced.
    """

    sessions: tuple[str, ...]
    files: tuple[str, ...]
    places: int


class Secret(Struct, frozen=True):
    """What looks like a key, a token or a password. Printing one does not show its text.

    Attributes:
        kind: What it seems to be, such as `"GitHub token"`.
        text: The secret itself.
        sessions: The ids of all that redacting it would change, or else of those it was found in.
        is_erasable: False if `redact` would refuse it, or if it is a plain word or number, which
            innocent text has too.
        files: The same for other files, such as a project's log, relative to the home.
    """

    kind: str
    text: str
    sessions: tuple[str, ...]
    is_erasable: bool = True
    files: tuple[str, ...] = ()

    @property
    def hint(self) -> str:
        """A quarter of the text at most, to know it by."""
        shown = min(len(self.text) // 8, 6)
        return f"{self.text[:shown]}…{self.text[len(self.text) - shown :]}"

    def __repr__(self) -> str:
        return f"Secret({self.kind!r}, {self.hint!r}, sessions={self.sessions!r})"


class LogRecord(Struct, frozen=True):
    """One line of a log.

    Attributes:
        seq: Its number, from 1.
        type: The type of the record.
        ts: When it was written.
        data: All of the line.
    """

    seq: int
    type: str
    ts: str
    data: dict[str, Any]


class Entry(Struct, frozen=True):
    """A step of a transcript for people.

    Attributes:
        seq: The line that it comes from. That of a message is the first with its id.
        ts: When that was written.
        kind: What it is.
        text: What it says.
        name: A tool's name, a child's id, or `rewind` for a compaction that is one.
        is_error: Whether it tells of a failure.
        message_id: The message that it is part of.
        call_id: The tool call that it belongs to.
        body: The whole message, on its first entry.
        abandoned: Whether it is on a dead branch: the conversation went back to before it, or its
            turn was withdrawn.
    """

    seq: int
    ts: str
    kind: EntryKind
    text: str
    name: str | None = None
    is_error: bool = False
    message_id: str | None = None
    call_id: str | None = None
    body: Body | None = None
    abandoned: bool = False


class Excerpt(Struct, frozen=True):
    """A transcript opened at a line.

    Attributes:
        seq: Where that line's text shows. For a later version of a message, that is the first.
        before: The entries just before it.
        entries: Its own. A line of bookkeeping has none.
        after: The entries just after it.
        has_earlier: Whether the transcript has more before these.
        has_later: Whether it has more after these.
    """

    seq: int
    before: list[Entry]
    entries: list[Entry]
    after: list[Entry]
    has_earlier: bool
    has_later: bool


class DataEntry(Struct, frozen=True):
    """A value that `add_data` stored.

    Attributes:
        seq: Its line in the log.
        ts: When it was stored.
        value: The value.
    """

    seq: int
    ts: str
    value: Any


class Annotation(Struct, frozen=True):
    """Feedback on a message, or on a whole session.

    Attributes:
        session_id: The session.
        message_id: None if it is about the whole session.
        name: What it is, such as `thumbs`.
        value: Any JSON value but None.
        at: When it got this value.
    """

    session_id: str
    message_id: str | None
    name: str
    value: Any
    at: str


class Project(Struct, frozen=True):
    """All that ran in one working directory.

    Attributes:
        slug: The name of its folder in the home.
        cwd: The working directory.
        name: As set, or else the directory's.
        tenant: Whose it is.
        max_depth: How far below its root a child may be.
        max_width: How many children of one session may be at work at once.
        max_intervention_depth: How long a chain of interventions may be.
    """

    slug: str
    cwd: str | None
    name: str
    tenant: str | None = None
    max_depth: int = 4
    max_width: int = 8
    max_intervention_depth: int = 10


class Thread(Struct, frozen=True):
    """A group of a project's sessions.

    Attributes:
        id: A UUID.
        name: What you called it.
        project: The project's slug.
        created_at: When it was made.
        archived: Whether it is closed to new sessions.
    """

    id: str
    name: str
    project: str
    created_at: str
    archived: bool = False


class Note(Struct, frozen=True):
    """Something that a project remembers.

    Attributes:
        id: The note's id.
        project: The project's slug.
        title: Its title.
        content: The note itself.
        created_at: When it was made.
        updated_at: When it was last changed.
        summary: The note in short.
        format: What the content is.
        tags: Its labels.
        metadata: Any JSON object of your own.
        status: An archived note is left out of lists.
    """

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
    """The first of the notes that match.

    Attributes:
        notes: Last changed first.
        total: How many match in all.
    """

    notes: list[Note]
    total: int


class Handoff(Struct, frozen=True):
    """A handoff or a broadcast that took place.

    Attributes:
        id: A UUID.
        owner_version: The session's version after it.
        recipients: Who got the session.
        child_ids: A child for each recipient.
        previous_actor: Who owned the session before.
    """

    id: str
    owner_version: int
    recipients: tuple[Actor, ...]
    child_ids: tuple[str, ...]
    previous_actor: Actor | None = None


class Checkpoint(Struct, frozen=True):
    """A point in a turn to replay or fork from.

    Attributes:
        id: A UUID.
        session_id: The session.
        turn_id: The turn.
        iteration: How many answers the turn had by then.
        through_seq: The last line of the log before it.
        created_at: When it was made.
        tokens: What the turn had used by then.
        state: The value that was kept with it.
    """

    id: str
    session_id: str
    turn_id: str
    iteration: int
    through_seq: int
    created_at: str
    tokens: int
    state: Any = None


class CompletedTool(Struct, frozen=True):
    """A tool call that has its result.

    Attributes:
        call_id: The call.
        name: The tool.
        result: What it gave.
        is_error: Whether it failed.
    """

    call_id: str
    name: str | None
    result: Any
    is_error: bool


class Decision(Struct, frozen=True):
    """A question that a turn put to a person, and what came of it.

    Attributes:
        id: What `resolve_decision` takes.
        session_id: The session.
        turn_id: The turn.
        request: What is asked.
        requested_at: When it was.
        deadline_at: When the answer is due.
        status: It is `expired` if it was given up, or its turn ended, without an answer.
        decision: The whole answer.
        resolved_by: Who gave it.
        resolved_at: When it was resolved, or expired.
    """

    id: str
    session_id: str
    turn_id: str | None
    request: dict[str, Any]
    requested_at: str
    deadline_at: str | None = None
    status: DecisionStatus = "pending"
    decision: dict[str, Any] | None = None
    resolved_by: Actor | None = None
    resolved_at: str | None = None

    @property
    def verdict(self) -> str | None:
        """The answer's `action`, such as `approve_tools`."""
        return (self.decision or {}).get("action")


class Replay(Struct, frozen=True):
    """A conversation as it was at an earlier point.

    Attributes:
        messages: Ready to give to a model.
        checkpoint: The checkpoint, if it is at one.
        attribution: Where it came from.
    """

    messages: list[Body]
    checkpoint: Checkpoint | None
    attribution: Attribution


class ImportReport(Struct, frozen=True):
    """What an import did, or would do.

    Attributes:
        added: Sessions that were new.
        updated: Sessions that had grown.
        unchanged: Sessions that had not.
        messages: Messages that were new.
        unreadable: Each file or line that could not be read.
        unknown: How many lines of each kind were passed over because that kind is new to us.
        deleted: Sessions that were left out because they had been deleted here.
    """

    added: int
    updated: int
    unchanged: int
    messages: int
    unreadable: list[Problem]
    unknown: dict[str, int] = {}
    deleted: int = 0
