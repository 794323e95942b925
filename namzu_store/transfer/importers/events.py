"""What a source hands over: sessions as streams of events, and facts about projects.

A source gives each session whole, every time. An event's `key` must stay the same from one
import to the next; that is how what is already stored is known.
"""

from collections.abc import Iterable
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

    A message that can grow keeps its `message_key` while its `key` changes.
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


class Spent(Struct, gc=False):
    """All that the session has used so far."""

    total: Spend


class Compaction(Struct):
    """The model's context becomes the `summary` and the messages with the keys in `keep`."""

    key: str
    at: str
    strategy: str
    keep: list[str] = []
    summary: list[Body] = []


class Title(Struct):
    """An empty one is ignored."""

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
    | Spent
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
    events: Iterable[Event]
    agent: str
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


Found = SourceSession | ProjectSettings | ProjectNote
