"""The half of a writer that is about the session itself, not its conversation."""

from typing import Any

from namzu_store import values
from namzu_store.errors import InvalidInputError, NotFoundError, RefusedError
from namzu_store.format import drafts
from namzu_store.model import Actor, ExternalRef
from namzu_store.api import arguments
from namzu_store.engine import checkpoints
from namzu_store.sessions.context import Tenant
from namzu_store.engine.journal import Journal


class SessionDetails:
    def __init__(self, journal: Journal) -> None:
        self.id = journal.id
        self._journal = journal

    def rename(self, title: str) -> None:
        self._journal.write(drafts.titled(arguments.title(title)))

    def tag(self, *tags: str) -> None:
        self._retag(set(arguments.tags(tags)), set())

    def untag(self, *tags: str) -> None:
        self._retag(set(), set(tags))

    def _retag(self, added: set[str], removed: set[str]) -> None:
        journal = self._journal
        with journal.lock:
            before = journal.state().traits.tags
            if (after := arguments.tags({*before, *added} - removed)) != before:
                journal.write(journal.fact("session", {"tags": after}))

    def add_ref(self, ref: ExternalRef) -> None:
        self._journal.write(drafts.refs_changed("add", ref))

    def remove_ref(self, ref: ExternalRef) -> None:
        journal = self._journal
        if journal.context.as_tenant(Tenant(journal.tenant_id)).id_for(ref) == self.id:
            message = f"session {self.id} was created for {ref}, and its id comes from that"
            raise RefusedError(message, reason="founding_ref")
        journal.write(drafts.refs_changed("remove", ref))

    def set_archived(self, archived: bool = True) -> None:
        """Hide the session from lists, or show it again. For cold storage see `store.archive`."""
        self._journal.write(drafts.record("session_updated", archived=bool(archived)))

    def set_locked(self, locked: bool = True) -> None:
        """Show the session as `locked` and refuse handoffs, while you arrange one yourself."""
        journal = self._journal
        with journal.lock:
            held = journal.state().traits.held
            if held == "awaiting_merge":
                raise RefusedError(f"session {self.id} awaits a merge", reason=held)
            if locked != (held == "locked"):
                journal.write(journal.fact("session", {"held": "locked" if locked else None}))

    def add_data(self, name: str, value: Any) -> None:
        """Append any JSON value, such as a framework's state. `store.data` reads it back."""
        values.label(name, "the data's name", 256)
        values.check(value, "value")
        journal = self._journal
        with journal.lock:
            journal.write(drafts.data(journal.tenant_id, name, value, journal.spill))

    def resolve_decision(
        self, decision_id: str, decision: dict[str, Any], *, by: Actor | str
    ) -> None:
        """Answer what a paused turn waits on; `decision` needs an `action`."""
        if not isinstance(decision, dict) or not isinstance(decision.get("action"), str):
            raise InvalidInputError(
                'a decision is a dict with an "action", such as "approve_tools"'
            )
        values.check(decision, "decision")
        journal = self._journal
        with journal.lock:
            if decision_id not in journal.state().open_decisions:
                raise NotFoundError(f"session {self.id} is not waiting on decision {decision_id!r}")
            who = drafts.actor(arguments.actor(by), journal.tenant_id)
            fields = {"decisionId": decision_id, "decision": decision, "resolvedBy": who}
            journal.write(drafts.record("decision_resolved", journal.mark.id, **fields))

    def prune_checkpoints(self, *, keep: int) -> list[str]:
        """Remove all but the newest `keep`, and return their ids. A paused turn keeps its own."""
        journal = self._journal
        if keep < 0:
            raise InvalidInputError("keep cannot be negative")
        with journal.lock:
            known = list(journal.digest().facts["checkpoint"])
            keep = max(keep, journal.mark.phase == "paused")
            return checkpoints.prune(journal, known[: max(0, len(known) - keep)])
