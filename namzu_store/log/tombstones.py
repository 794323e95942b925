"""A tombstone's lines, and whether its bundle is there and is this home's to remove.

A tombstone keeps enough of a log to derive its turns, calls and edges, and no bodies.
"""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from namzu_store.dialects import text
from namzu_store.errors import warn
from namzu_store.format import chain, drafts, facts, touched
from namzu_store.format.chain import START, Draft
from namzu_store.format.records import NOTE, Audit, Message
from namzu_store.format.state import State, Tombstone
from namzu_store.log import bundles, disk, layout
from namzu_store.log.reader import LogFile
from namzu_store.model import Problem

_KEPT_FIELDS = {
    "turn_started": ("userMessageId", "config", "origin"),
    "turn_paused": ("checkpointId",),
    "turn_resuming": ("fromCheckpointId",),
    "turn_completed": ("settlement",),
    "turn_failed": ("settlement", "failure"),
    "token_usage_updated": ("usage", "cost", NOTE),
    "tool_executing": ("toolUseId", "toolName"),
    "tool_completed": ("toolUseId", "toolName", "isError", "durationMs"),
    "decision_requested": ("decisionId", "request", "deadlineAt"),
    "decision_resolved": ("decisionId", "decision", "resolvedBy"),
    "decision_expired": ("decisionId",),
}
_KEPT_WHOLE = ("session_started", "session_updated", "child_session_")


def identity(home: str) -> tuple[str, int]:
    return home, os.stat(f"{home}/{layout.PROJECTS}").st_ino


def lines(home: str, log: str, state: State, bundle: str) -> Iterator[bytes]:
    head = START
    for draft, gen in _drafts(home, log, state, bundle):
        line, head = chain.link(draft, head, state.id or "", gen)
        yield line


def _drafts(home: str, path: str, state: State, bundle: str) -> Iterator[tuple[Draft, int]]:
    messages = set()
    with LogFile(path) as log:
        for batch in log.batches():
            for record, offset in zip(batch.records, batch.offsets, strict=True):
                if isinstance(record, Message):
                    messages.add(record.message_id)
                if draft := _without_bodies(log.fields_at(offset)):
                    yield draft, record.gen
    yield drafts.titled(state.title or "", "derived"), state.head.gen
    counts = state.head.seq, len(messages)
    tombstone = Tombstone(
        bundle, bundles.hash_of(bundle), *counts, state.updated_at, identity(home)
    )
    yield drafts.fact("tombstone", state.tenant_id, msgspec.to_builtins(tombstone)), state.head.gen


def naming(home: str, tombstone: str, bundle: str) -> Iterator[bytes]:
    """The lines of a tombstone whose bundle is now this home's own, at another path."""
    head, action = START, f"{facts.ACTION_PREFIX}tombstone"
    with LogFile(tombstone) as log:
        for batch in log.batches():
            for record, offset in zip(batch.records, batch.offsets, strict=True):
                fields = log.fields_at(offset)
                if isinstance(record, Audit) and record.action == action and record.fact:
                    stone = record.fact | {"bundle": bundle, "made_in": identity(home)}
                    fields["reason"] = facts.encode("tombstone", stone)
                draft = chain.draft_of(fields)
                draft.id = record.id
                line, head = chain.link(draft, head, record.session_id, record.gen)
                yield line


def _without_bodies(fields: dict[str, Any]) -> Draft | None:
    """What is kept of one record, if anything."""
    kind, action = fields["type"], str(fields.get("action"))
    is_fact = kind == "audit" and action.startswith(facts.ACTION_PREFIX)
    if kind.startswith(_KEPT_WHOLE) or (is_fact and action != f"{facts.ACTION_PREFIX}data"):
        return chain.draft_of(fields)
    if kind in _KEPT_FIELDS:
        payload = {name: fields[name] for name in _KEPT_FIELDS[kind] if name in fields}
        if isinstance(payload.get("settlement"), dict):
            payload["settlement"].pop("structuredOutput", None)
        for name, part in (("request", "type"), ("decision", "action")):
            if isinstance(payload.get(name), dict):
                payload[name] = {part: payload[name].get(part)}
        if kind == "tool_executing":
            payload["input"] = touched.kept_of(str(fields.get("toolName")), fields.get("input"))
    elif kind == "message" and (body := _calls_only(fields.get("content"))):
        payload = {"messageId": fields.get("messageId"), "content": body}
    else:
        return None
    return chain.draft_of(fields, payload)


def _calls_only(body: Any) -> dict[str, Any] | None:
    if not isinstance(body, dict):
        return None
    if body.get("role") == "assistant":
        calls = [
            {"id": call.id, "name": call.name or "", "args": touched.kept_of(*call[1:])}
            for call in text.tool_calls(body)
        ]
        return {"role": "assistant", "toolCalls": calls} if calls else {"role": "assistant"}
    results = [
        {"type": "tool_result", "tool_use_id": call_id, "is_error": is_error}
        for call_id, _, is_error in text.tool_results(body)
    ]
    return {"role": "tool", "content": results} if results else None


def owns_bundle(home: str, state: State) -> bool:
    """Whether this is the home that made the bundle, perhaps renamed, and not a copy of it."""
    tombstone = state.tombstone
    if tombstone is None or not os.path.basename(tombstone.bundle).startswith(state.id or "/"):
        return False
    if tombstone.made_in is None:  # the first release did not say, and a wrong guess loses it
        return False
    made_in, inode = tombstone.made_in
    return inode == identity(home)[1] and (made_in == home or not os.path.exists(made_in))


def check_bundle(home: str, name: str, state: State) -> Iterator[Problem]:
    tombstone = state.tombstone
    if tombstone is None:
        return
    advice = "if it has moved, `namzu-index restore --from` takes its new path"
    try:
        versions = tombstone.bundle, *filter(os.path.exists, [layout.successor(tombstone.bundle)])
        if tombstone.sha256 not in map(bundles.hash_of, versions):
            yield Problem(name, "bad_bundle", None, f"{tombstone.bundle} is not what was written")
    except OSError as error:
        disk.raise_if_passing(error)
        detail = f"{tombstone.bundle} cannot be read ({error.strerror}); {advice}"
        if os.path.isdir(os.path.dirname(tombstone.bundle)) or owns_bundle(home, state):
            yield Problem(name, "missing_bundle", None, detail)
        else:  # a copy on another machine cannot be expected to reach the folder
            warn(f"{name} may have been archived by another copy of this home, and {detail}")
