"""A session's one summary."""

from collections.abc import Iterable

import msgspec

from namzu_store import values
from namzu_store.errors import InvalidInputError, SessionAlreadySummarizedError
from namzu_store.format import ids
from namzu_store.model import Deliverable, KeyDecision, Outcome, Summary
from namzu_store.api import arguments
from namzu_store.engine.journal import Journal

MAX_TEXT = 4000
MAX_ITEMS = 1000


def prepare(
    journal: Journal,
    text: str,
    outcome: Outcome,
    verdict: str | None,
    key_decisions: Iterable[KeyDecision | str],
    deliverables: Iterable[Deliverable],
) -> tuple[Summary, bool]:
    """The summary, and whether it is new. The same one again is the one already there."""
    earlier = journal.state().summary
    at = earlier.at if earlier else ids.now()
    listed = [key_decisions] if isinstance(key_decisions, str) else key_decisions
    decisions = tuple(KeyDecision(at, d) if isinstance(d, str) else d for d in listed)
    delivered = tuple(arguments.deliverable(journal.context, d) for d in deliverables)
    if len(decisions) + len(delivered) > MAX_ITEMS:
        raise InvalidInputError(f"a summary has {MAX_ITEMS:,} decisions and deliverables at most")
    values.label(text, "a summary's text", MAX_TEXT)
    given = Summary(ids.new_id(), outcome, text, at, verdict, decisions, delivered)
    summary = values.checked(given, Summary, "the summary")
    if earlier is None:
        return summary, True
    if msgspec.structs.replace(summary, id=earlier.id) != earlier:
        raise SessionAlreadySummarizedError(
            f"session {journal.id} already has summary {earlier.id}, and a summary never changes",
            reason="summarized",
            summary_id=earlier.id,
        )
    return earlier, False
