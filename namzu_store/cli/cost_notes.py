"""Says below a table what the marks on its costs mean."""

from collections.abc import Sequence
from contextlib import suppress

from namzu_store import InvalidInputError, Session, StatsRow, View
from namzu_store.render.costs import Cost


def of_rows(rows: Sequence[StatsRow]) -> list[str]:
    total = Cost.total([Cost.of(row) for row in rows])
    models = (model for row in rows for model in row.unpriced_models)
    return total.footnotes(models)


def of_sessions(view: View, sessions: Sequence[Session]) -> list[str]:
    """A `?` for a session with no usage at all needs no note."""
    marked = [s for s in sessions if s.unpriced_tokens or s.estimated_cost is not None]
    total = Cost.total([Cost.of(session) for session in marked])
    unpriced = [session.id for session in marked if session.unpriced_tokens]
    rows = []
    with suppress(InvalidInputError):  # bad settings, of which the listing has warned
        rows = view.stats("model", session=unpriced) if unpriced else []
    models = (model for row in rows for model in row.unpriced_models)
    return total.footnotes(models)
