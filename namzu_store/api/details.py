"""The half of a writer that is about the session itself, not its conversation."""

from collections.abc import Iterable, Mapping
from typing import Any

from namzu_store import engine, operations, values
from namzu_store.api import arguments
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.model import Actor, Deliverable, ExternalRef, KeyDecision, Outcome, Summary

_MAX_SUMMARY = 4000
_MAX_SUMMARY_ITEMS = 1000


class SessionDetails:
    """Changes what is known about a session.

    Attributes:
        id: The session's id.
    """

    def __init__(self, scope: Scope, writer: "engine.writer.Writer") -> None:
        self.id = writer.journal.id
        self._scope, self._writer = scope, writer

    def rename(self, title: str) -> None:
        """Give the session a title.

        Args:
            title: Up to 1,000 characters.
        """
        engine.details.rename(self._writer.journal, arguments.title(title))

    def tag(self, *tags: str) -> None:
        """Add tags.

        Args:
            *tags: Labels to filter by. A session has 256 at most.
        """
        engine.details.retag(self._writer.journal, arguments.tags(tags), ())

    def untag(self, *tags: str) -> None:
        """Take tags off.

        Args:
            *tags: One that the session does not have is passed over.
        """
        removed = arguments.listed(tags, str, "the tags")
        engine.details.retag(self._writer.journal, (), tuple(removed))

    def set_metadata(self, metadata: Mapping[str, Any]) -> None:
        """Replace all of the session's metadata.

        Args:
            metadata: Your own fields to filter by: a JSON object of up to 256 keys and 64 KiB.
        """
        checked = arguments.fields(metadata, "the metadata")
        engine.details.set_metadata(self._writer.journal, checked)

    def add_ref(self, ref: ExternalRef) -> None:
        """Let a reference find this session, unless another session took it first.

        Args:
            ref: Your own name for the session.
        """
        engine.details.add_ref(self._writer.journal, ref)

    def remove_ref(self, ref: ExternalRef) -> None:
        """Give a reference up.

        Args:
            ref: Any but the one that the session was created for.
        """
        arguments.instance(ref, ExternalRef, "the reference")
        engine.details.remove_ref(self._writer.journal, ref)

    def set_archived(self, archived: bool = True) -> None:
        """Hide the session from lists. For cold storage, see `View.archive`.

        Args:
            archived: False shows it again.
        """
        engine.details.set_archived(self._writer.journal, bool(archived))

    def set_locked(self, locked: bool = True) -> None:
        """Show the session as `locked` and refuse handoffs, while you arrange one yourself.

        Args:
            locked: False ends that.
        """
        engine.details.set_locked(self._writer.journal, bool(locked))

    def add_data(self, name: str, value: Any) -> None:
        """Append a value of your own, such as a framework's state. `View.data` reads it back.

        Args:
            name: What to read it back by. Each name keeps all of its values.
            value: Any JSON value.
        """
        values.label(name, "the data's name", 256)
        values.check(value, "value")
        engine.details.add_data(self._writer.journal, name, value)

    def resolve_decision(
        self, decision_id: str, decision: dict[str, Any], *, by: Actor | str
    ) -> None:
        """Answer what a paused turn waits on. The turn stays paused until you resume it.

        Args:
            decision_id: The id of the `Decision`.
            decision: The answer, with an `action` such as `"approve_tools"`.
            by: Who decided. A string is a user's id.
        """
        if not isinstance(decision, dict) or not isinstance(decision.get("action"), str):
            raise InvalidInputError(
                'a decision is a dict with an "action", such as "approve_tools"'
            )
        values.check(decision, "decision")
        key = arguments.text(decision_id, "a decision's id")
        engine.details.resolve_decision(self._writer.journal, key, decision, arguments.actor(by))

    def prune_checkpoints(self, *, keep: int) -> list[str]:
        """Remove older checkpoints, and return their ids.

        Args:
            keep: How many of the newest to leave. A paused turn keeps its own in any case.
        """
        return self._writer.prune_checkpoints(arguments.count(keep, "keep"))

    def summarize(
        self,
        text: str,
        *,
        outcome: Outcome = "succeeded",
        verdict: str | None = None,
        key_decisions: Iterable[KeyDecision | str] = (),
        deliverables: Iterable[Deliverable] = (),
    ) -> Summary:
        """Record the session's one summary. It ends a turn, a lock or a wait for a merge.

        Args:
            text: Up to 4,000 characters.
            outcome: How the work went.
            verdict: That in a few words.
            key_decisions: What was decided. A string is dated now.
            deliverables: What was made.

        Raises:
            SessionAlreadySummarizedError: It has another summary. The same one is no error.
        """
        values.label(text, "a summary's text", _MAX_SUMMARY)
        decisions = arguments.listed(key_decisions, object, "the key decisions")
        given = arguments.listed(deliverables, object, "the deliverables")
        if len(decisions) + len(given) > _MAX_SUMMARY_ITEMS:
            most = f"{_MAX_SUMMARY_ITEMS:,} decisions and deliverables"
            raise InvalidInputError(f"a summary has {most} at most")
        made = tuple(arguments.deliverable(self._scope, one) for one in given)
        return operations.summarize.summarize(self._writer, text, outcome, verdict, decisions, made)
