"""Records a session's one summary."""

import msgspec

from namzu_store import values
from namzu_store.engine.writer import Writer
from namzu_store.errors import SessionAlreadySummarizedError
from namzu_store.format import ids
from namzu_store.model import Deliverable, KeyDecision, Outcome, Summary


def summarize(
    writer: Writer,
    text: str,
    outcome: Outcome,
    verdict: str | None,
    key_decisions: list[KeyDecision | str],
    deliverables: tuple[Deliverable, ...],
) -> Summary:
    """The same summary again gives the one that is there."""
    journal = writer.journal
    with journal.lock:
        earlier = journal.state().summary
        at = earlier.at if earlier else ids.now()
        decisions = tuple(KeyDecision(at, d) if isinstance(d, str) else d for d in key_decisions)
        given = Summary(ids.new_id(), outcome, text, at, verdict, decisions, deliverables)
        summary = values.checked(given, Summary, "the summary")
        if earlier is None:
            record = journal.fact("summary", msgspec.to_builtins(summary))
            journal.write(*writer.ending_records(of_any_turn=True), record)
            return summary
    if msgspec.structs.replace(summary, id=earlier.id) != earlier:
        raise SessionAlreadySummarizedError(
            f"session {journal.id} already has summary {earlier.id}, and a summary never changes",
            reason="summarized",
            summary_id=earlier.id,
        )
    return earlier
