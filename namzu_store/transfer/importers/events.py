"""What a source hands over: sessions as streams of events, and facts about projects.

A source gives each session whole, or from its last `Bookmark` on. An event's `key` must stay the
same from one import to the next; that is how what is already stored is known.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from msgspec import Struct

from namzu_store.format.spend import Spend
from namzu_store.model import (
    Actor,
    Body,
    CompletionMode,
    EdgeKind,
    EdgeStatus,
    ExternalRef,
    FailureMode,
    Note,
    Summary,
)


class Message(Struct, gc=False):
    """A message. `is_prompt` starts a turn; `is_context` was put in by the tool.

    A message that can change keeps its `message_key` while its `key` changes.
    """

    key: str
    at: str
    body: Body
    is_prompt: bool = False
    is_context: bool = False
    message_key: str | None = None
    model: str | None = None
    system_prompt: str | None = None
    tool: tuple[str, float] | None = None
    """For a tool's result: its name, and the milliseconds that it took."""
    is_inherited: bool = False
    """A copy from another session. It makes no title, and its turn and tool calls do not count."""
    branch: str | None = None
    """The git branch. None is no change."""
    part_of: str | None = None
    """The key of the message that this one was split from, which the first release kept whole.

    Context that is split from a prompt comes just before it, and opens the turn in its stead.
    """


class Call(Struct, gc=False):
    """A model call that this session paid for. It comes after the message that it made.

    `spent` is from `spend.of_call`, with a cost only if the source recorded one. A `key` that
    comes again, here or in a later import, counts only what it has more. One that took nothing
    says that the API refused it; an answer with no call at all has an unknown cost.
    """

    key: str
    at: str
    model: str | None
    spent: Spend
    is_sum: bool = False
    """It stands for several calls that the source does not tell apart."""


class RunningCost(Struct):
    """All dollars that the source has recorded so far, for the session and its sub-agents.

    What it adds covers the calls from `since` on that no earlier one covered. `by_model` runs too.
    """

    dollars: float
    by_model: dict[str, float] = {}
    since: str | None = None


class Rewind(Struct):
    """Marks in the transcript that the conversation went back. `Context` says to what effect."""

    key: str
    at: str
    to: str | None
    """The message that the next one follows; None if it is the first."""


class Context(Struct):
    """What the agent would resume with: `summary`, and then the messages with the keys in `keep`.

    A source whose sessions can branch gives it once, last, unless it goes on from a `Bookmark`.
    A message that a `Compaction` has taken out can come back only as a body in `summary`.
    """

    keep: list[str]
    summary: list[Body] = []
    is_exact: bool = False
    """Write the log anew if it cannot give `keep` in this order, or an earlier turn changed."""


class Bookmark(Struct):
    """`SourceSession.resume` can give all events after this one from `state`, which is small."""

    state: bytes


class Unknown(Struct):
    """A line, or other part of a file, of a kind that the source has never heard of."""

    kind: str


class Compaction(Struct):
    """The model's context becomes the `summary` and the messages with the keys in `keep`."""

    key: str
    at: str
    strategy: str
    keep: list[str] = []
    summary: list[Body] = []


class Title(Struct):
    """The last one holds, unless it is empty or the user has named the session."""

    text: str


class Checkpoint(Struct):
    """A checkpoint here. Its `key` is the id that the source gave it."""

    key: str
    at: str
    iteration: int
    spent: Spend


class TurnEnd(Struct):
    """The turn ended as completed, cancelled, error or interrupted."""

    status: str
    at: str | None = None
    error: str = ""


class Summarized(Struct):
    """Its deliverables name sessions as the source does. An empty `id` is derived."""

    summary: Summary


class Ownership(Struct):
    """Who has the session now, and who had it."""

    at: str
    actor: Actor | None
    previous_actors: tuple[Actor, ...] = ()
    version: int = 0
    held: Literal["locked", "awaiting_merge"] | None = None


class Archived(Struct):
    """The session is hidden from lists."""

    at: str


class Data(Struct):
    """A value that is kept as it is, for `store.data`."""

    at: str
    name: str
    value: Any


Event = (
    Message
    | Call
    | RunningCost
    | Rewind
    | Context
    | Bookmark
    | Unknown
    | Compaction
    | Title
    | Checkpoint
    | TurnEnd
    | Summarized
    | Ownership
    | Archived
    | Data
)


class Parent(Struct):
    """The session that spawned this one. The other fields are those of an `Edge`."""

    ref: ExternalRef
    spawned_at: str
    kind: EdgeKind = "agent_spawn"
    status: EdgeStatus = "idle"
    description: str | None = None
    spawned_by: Actor | None = None
    tool_call_id: str | None = None
    failure_mode: FailureMode = "delegate"
    completion_mode: CompletionMode = "summary_ref"
    group: str | None = None


class SourceSession(Struct, kw_only=True):
    """`tenant`, here and below, counts only when the owner imports."""

    ref: ExternalRef
    cwd: str
    at: str
    events: Callable[[], Iterable[Event]]
    """Gives all events, and may be called twice."""
    resume: Callable[[bytes], Iterable[Event] | None] | None = None
    """Gives those after a `Bookmark`; None if the source has changed in a way that needs all."""
    agent: str
    branch: str | None = None
    """For messages that name none."""
    tenant: str | None = None
    thread: str | None = None
    more_refs: tuple[ExternalRef, ...] = ()
    parent: Parent | None = None
    forked_from: ExternalRef | None = None


class ProjectSettings(Struct):
    """A project's name and limits, by the fields of `Project`. Those that it has are kept."""

    cwd: str
    tenant: str | None
    settings: dict[str, object]


class ProjectNote(Struct):
    """A note, which replaces an older one with its id. `file` is named if the note is not valid."""

    cwd: str
    tenant: str | None
    note: Note
    file: str


class FallbackTitle(Struct):
    """For a session that is stored already, unless the source or the user has given it one."""

    ref: ExternalRef
    text: str
    tenant: str | None = None


class Merged(Struct):
    """A conversation that an earlier import appended to `ref`'s, from the message `first` on.

    Taking it sets `is_cut_off` if the conversation has left that log, and can be a session.
    """

    ref: ExternalRef
    first: str
    events: Callable[[], Iterable[Event]]
    is_cut_off: bool = False


class WaitingTitle(Struct):
    """For the session of a message that has not been seen yet. Later imports are told of it."""

    key: str
    text: str


Found = (
    SourceSession | Merged | FallbackTitle | WaitingTitle | ProjectSettings | ProjectNote | Unknown
)
