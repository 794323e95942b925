"""Makes a `Session` of a row of the index."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import msgspec

from namzu_store import lazy, values
from namzu_store.format.refs import StoredRef
from namzu_store.model import (
    Actor,
    Attribution,
    Edge,
    Session,
    Status,
    Summary,
    Workspace,
)

_REMEMBERED_UP_TO = 512


class _Row(msgspec.Struct, gc=False):
    """The columns of `_sessions` that a `Session` is made from."""

    id: str
    project: str
    cwd: str | None
    parent_id: str | None
    root_id: str
    depth: int
    title: str | None
    status: Status
    archived: int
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
    damaged: int
    edge: str | None
    tenant_id: str | None
    thread_id: str | None
    details: str | None
    turn_gen: int
    agent: str | None
    branch: str | None
    estimated_cost: float | None
    unpriced_tokens: int
    turns_without_usage: int
    covered_tokens: int
    metadata: str


COLUMNS = ", ".join(f"s.{name}" for name in _Row.__struct_fields__)


class _Details(msgspec.Struct, gc=False):
    """The fields of a `Session` that most sessions leave at their defaults, in its order."""

    tenant: str | None = None
    thread: str | None = None
    tags: tuple[str, ...] = ()
    refs: tuple[StoredRef, ...] = ()
    actor: Actor | None = None
    previous_actors: tuple[Actor, ...] = ()
    owner_version: int = 0
    workspace: Workspace | None = None
    summary: Summary | None = None
    forked_from: Attribution | None = None
    bundle: str | None = None


_Fields = tuple[Any, Any, Any, Any, Any, Any, Any, Any, Any, Any, Any]
_decode_details = msgspec.json.Decoder(_Details).decode
_decode_edge = msgspec.json.Decoder(Edge).decode


def is_interrupted(home: str, log_path: str, turn_gen: int) -> bool:
    lease = lazy.module("namzu_store.log.lease")  # most lists have no open turn
    return bool(lease.live_fence(f"{home}/{log_path}") != turn_gen)


def session_of(home: str, columns: Sequence[Any]) -> Session:
    row = _Row(*columns)
    interrupted = row.status == "active" and is_interrupted(home, row.log_path, row.turn_gen)
    return Session(  # by position, since keywords would double the time of a page
        row.id,
        row.project,
        row.cwd,
        row.parent_id,
        row.root_id,
        row.depth,
        row.title,
        "interrupted" if interrupted else row.status,
        bool(row.archived),
        row.created_at,
        row.updated_at,
        row.turns,
        row.messages,
        row.tool_calls,
        row.tokens,
        row.cost,
        row.records,
        row.log_path,
        row.model,
        bool(row.damaged),
        _decode_edge(row.edge) if row.edge else None,
        *_details(row.details, row.tenant_id, row.thread_id),
        row.agent,
        row.branch,
        row.estimated_cost,
        row.unpriced_tokens,
        row.turns_without_usage,
        row.covered_tokens,
        {} if row.metadata == "{}" else values.loads(row.metadata),
    )


def _details(stored: str | None, tenant_id: str | None, thread_id: str | None) -> _Fields:
    if stored and (len(stored) > _REMEMBERED_UP_TO or '"workspace"' in stored):
        return _read_details(stored, tenant_id, thread_id)  # a workspace has a dict of its own
    return _remembered_details(stored, tenant_id, thread_id)


def _read_details(stored: str | None, tenant_id: str | None, thread_id: str | None) -> _Fields:
    details = _decode_details(stored or "{}")
    tenant, thread, tags, refs, *rest = msgspec.structs.astuple(details)
    named = tenant or tenant_id, thread or thread_id, tags, tuple(map(StoredRef.public, refs))
    return cast(_Fields, (*named, *rest))


# A service asks for much the same page again and again.
_remembered_details = lru_cache(maxsize=4096)(_read_details)
