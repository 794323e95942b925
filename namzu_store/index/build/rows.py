"""A named row for each table in schema.sql that is written from one file's records.

They are structs because those are made, and cross between processes, as fast as plain tuples.
"""

from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from namzu_store.format.meter import RecordedTotal


class Row(Struct, array_like=True, gc=False):
    """Its fields are named as its table's columns are."""

    table: ClassVar[str]

    @classmethod
    def parameter(cls, field: str) -> str:
        """What stands for a field in SQL that is given the row `astuple`."""
        return f"?{cls.__struct_fields__.index(field) + 1}"

    @classmethod
    def into(cls, **more: str) -> str:
        """The statement after INSERT or REPLACE. `more` has SQL for further columns."""
        given = {name: cls.parameter(name) for name in cls.__struct_fields__} | more
        return f"INTO {cls.table} ({', '.join(given)}) VALUES ({', '.join(given.values())})"


class FileRow(Row):
    table = "_files"
    file: int | None
    """None lets SQLite choose it."""
    path: str
    project: str
    session_id: str | None
    signature: int


class CursorRow(Row):
    table = "_cursors"
    file: int
    cursor: bytes


class SpillRow(Row):
    table = "_spills"
    file: int
    path: str
    signature: int


class SessionRow(Row):
    """The columns that a log decides alone; `trees.py` settles the rest."""

    table = "_sessions"
    file: int
    id: str
    project: str
    cwd: str | None
    title: str | None
    status: str
    archived: bool
    created_at: str
    updated_at: str
    turns: int
    messages: int
    """Of the part that was just read: it is added to the stored count."""
    tool_calls: int
    tokens: int
    cost: float | None
    records: int
    log_path: str
    model: str | None
    damaged: bool
    turn_gen: int | None
    tenant_id: str | None
    thread_id: str | None
    details: str | None
    claimed_parent: str | None
    claim: str | None
    agent: str | None
    branch: str | None
    turns_without_usage: int
    pays_from: int | None
    pays_until: int | None
    metadata: str


class TurnRow(Row):
    table = "_turns"
    file: int
    number: int
    id: str
    status: str
    model: str | None
    started_at: str
    ended_at: str | None
    tokens: int
    cost: float | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    tool_calls: int
    tool_errors: int
    at: int
    first_called: str | None
    inherited: bool
    lacks_usage: bool
    branch: str | None
    seq: int


class CallRow(Row):
    table = "_calls"
    file: int
    at: int
    number: int
    turn: int | None
    call_id: str
    name: str | None
    model: str | None
    is_error: bool | None
    failed_at: int | None
    duration_ms: float | None


class TouchRow(Row):
    table = "_touches"
    file: int
    call: int
    path: str
    action: str
    seq: int
    name: int


class UsageRow(Row):
    table = "_usage"
    file: int
    at: int
    number: int
    turn: int
    model: str | None
    prompt: int = 0
    completion: int = 0
    tokens: int = 0
    cached: int = 0
    written: int = 0
    written_1h: int = 0
    reasoning: int = 0
    cost: float | None = None
    unrecorded: int = 0
    is_sum: bool = False


class RateRow(Row):
    table = "_rates"
    model: str
    since: int
    from_minute: int
    minutes: int
    least_prompt: int
    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    reasoning: float | None = None
    request: float | None = None


class FactRow(Row):
    table = "_facts"
    file: int
    kind: str
    key: str
    data: str | None
    """None removes the fact."""
    tenant_id: str | None = None


class AnnotationRow(Row):
    table = "_annotations"
    file: int
    key: str
    session_id: str
    folder: str
    tenant_id: str | None
    message_id: str | None
    name: str
    at: str
    value: str
    """`null` takes it back."""


class ProblemRow(Row):
    table = "_problems"
    file: int
    kind: str
    seq: int | None
    detail: str


class PassageRow(Row):
    table = "_passages"
    file: int
    owner: int
    offset: int
    kind: int
    length: int
    tier: int
    id: int = 0
    """Given when the row is stored."""


class MentionRow(Row):
    table = "_mentions"
    file: int
    key: int
    kind: int
    offset: int


class OwnerChange(Struct, array_like=True, gc=False):
    """A stored passage, a tool's result, that a message now repeats."""

    file: int
    offset: int
    owner: int
    live: bool


class Rows(Struct):
    """What some files say, or the next part of a long one."""

    bytes_read: int = 0
    begun: list[int] = []
    """Files whose earlier rows, if they have any, no longer hold."""
    gone: list[int] = []
    unread: list[str] = []
    signatures: dict[int, int] = {}
    """Of the files that were read to their end."""
    cursors: list[CursorRow] = []
    spills: list[SpillRow] = []
    sessions: list[SessionRow] = []
    turns: list[TurnRow] = []
    calls: list[CallRow] = []
    touches: list[TouchRow] = []
    usage: list[UsageRow] = []
    recorded_totals: list[tuple[int, RecordedTotal]] = []
    originals: list[tuple[int, int]] = []
    """(file, key)"""
    recounted: dict[int, int] = {}
    """For each file, the time from which on its tallies no longer hold."""
    facts: list[FactRow] = []
    annotations: list[AnnotationRow] = []
    problems: list[ProblemRow] = []
    mentions: list[MentionRow] = []
    passages: list[PassageRow] = []
    texts: list[tuple[str, str] | None] = []
    """The columns of `_words` for each of `passages`, unless it is empty."""
    owner_changes: list[OwnerChange] = []
    versioned: list[tuple[int, int]] = []
    """(file, owner) of passages that may supersede others."""
    counted: list[tuple[int, int, int]] = []
    """(file, owner, offset) of messages counted as new, though rows before offset may have them."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Between processes as MessagePack, which takes a third of the time of pickle's own."""
        return _unpacked, (msgspec.msgpack.encode(self),)


def _unpacked(packed: bytes) -> Rows:
    return msgspec.msgpack.decode(packed, type=Rows)
