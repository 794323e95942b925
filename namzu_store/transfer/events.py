"""What a source module hands over: conversations as streams of events.

A source tells each conversation whole, every time. An event's `key` must stay the same from
one import to the next; that is how what is already stored is known.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol

from msgspec import Struct, field

from namzu_store.engine.scope import Scope
from namzu_store.format.spend import Spend
from namzu_store.format.state import Traits
from namzu_store.model import Body, ExternalRef, ImportReport, Problem


class Say(Struct, gc=False):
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
    """All that the conversation has used so far."""

    total: Spend


class Cut(Struct):
    """The model's context becomes the `summary` and the messages with the keys in `keep`."""

    key: str
    at: str
    strategy: str
    keep: list[str] = []
    summary: list[Body] = []


class Title(Struct):
    text: str


class Mark(Struct):
    """A checkpoint here. Its `key` is the id that the source gave it."""

    key: str
    at: str
    iteration: int
    spent: Spend


class End(Struct):
    """The turn ended as completed, cancelled, error or interrupted."""

    status: str
    at: str | None = None
    error: str = ""


class Fact(Struct):
    """One of our own records, or with the kind `archived` the flag."""

    kind: str
    at: str
    data: dict[str, Any]


Event = Say | Spent | Cut | Title | Mark | End | Fact


class Conversation(Struct, kw_only=True):
    ref: ExternalRef
    cwd: str
    at: str
    events: Iterator[Event]
    agent: str
    tenant: str | None = None
    thread: str | None = None
    more_refs: tuple[ExternalRef, ...] = ()
    traits: Traits = field(default_factory=Traits)


class Unit(Struct):
    """Files that are imported again when any of them changes. The first one names the unit."""

    files: list[str]
    hint: Any = None


def report_of(counts: Counter[str], problems: list[Problem]) -> ImportReport:
    listed = sorted(set(problems), key=lambda problem: (problem.log_path, problem.seq or 0))
    return ImportReport(
        counts["added"], counts["updated"], counts["unchanged"], counts["messages"], listed
    )


class Source(Protocol):
    """A module in `sources/`."""

    def default_path(self) -> str: ...

    def find(self, path: str, problems: list[Problem]) -> list[Unit]:
        """List what there is, opening as little as possible."""

    def group(self, scope: Scope, changed: list[Unit]) -> list[list[Unit]]:
        """Units that must be read one after another, in that order."""

    def read(
        self, scope: Scope, unit: Unit, problems: list[Problem], dry_run: bool
    ) -> Iterator[Conversation]: ...
