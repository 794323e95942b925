"""Writes what is about a session itself, and not about its conversation."""

from typing import Any

from namzu_store.engine.journal import Journal
from namzu_store.engine.tenants import Tenant
from namzu_store.errors import InvalidInputError, NotFoundError, RefusedError
from namzu_store.format import drafts
from namzu_store.log import disk, hints
from namzu_store.model import MAX_TAGS, Actor, ExternalRef


def rename(journal: Journal, title: str) -> None:
    journal.write(drafts.titled(title))


def retag(journal: Journal, added: tuple[str, ...], removed: tuple[str, ...]) -> None:
    with journal.lock:
        before = journal.state().traits.tags
        after = tuple(sorted({*before, *added}.difference(removed)))
        if len(after) > MAX_TAGS:
            raise InvalidInputError(f"there may be {MAX_TAGS} tags at most")
        if after != before:
            journal.write(journal.fact("session", {"tags": after}))


def set_metadata(journal: Journal, metadata: dict[str, Any]) -> None:
    journal.write(journal.fact("metadata", {"value": metadata}))


def add_ref(journal: Journal, ref: ExternalRef) -> None:
    record = drafts.refs_changed("add", ref)
    with disk.reporting("write to", journal.home):
        hints.leave_ref(journal.home, Tenant(journal.tenant_id).session_id(ref))
    journal.write(record)


def remove_ref(journal: Journal, ref: ExternalRef) -> None:
    if Tenant(journal.tenant_id).session_id(ref) == journal.id:
        message = f"session {journal.id} was created for {ref}, and its id comes from that"
        raise RefusedError(message, reason="founding_ref")
    journal.write(drafts.refs_changed("remove", ref))


def set_archived(journal: Journal, archived: bool) -> None:
    journal.write(drafts.record("session_updated", archived=archived))


def set_locked(journal: Journal, locked: bool) -> None:
    with journal.lock:
        held = journal.state().traits.held
        if held == "awaiting_merge":
            raise RefusedError(f"session {journal.id} awaits a merge", reason=held)
        if locked != (held == "locked"):
            journal.write(journal.fact("session", {"held": "locked" if locked else None}))


def add_data(journal: Journal, name: str, value: Any) -> None:
    with journal.lock:
        journal.write(drafts.data(journal.tenant_id, name, value, journal.spill))


def resolve_decision(journal: Journal, key: str, decision: dict[str, Any], by: Actor) -> None:
    with journal.lock:
        if key not in journal.state().open_decisions:
            raise NotFoundError(f"session {journal.id} is not waiting on decision {key!r}")
        who = drafts.actor(by, journal.tenant_id)
        fields = {"decisionId": key, "decision": decision, "resolvedBy": who}
        journal.write(drafts.record("decision_resolved", journal.mark.id, **fields))
