"""A session's summary."""

import pytest

from namzu_store import Deliverable, InvalidInputError, SessionAlreadySummarizedError


def test_a_summary_is_recorded_once(store, refuses):
    file = Deliverable("file", path="a.py", sha256="0" * 64, size=3)
    given = {"outcome": "partial", "key_decisions": ["keep Decimal"], "deliverables": [file]}
    with store.create_session() as session:
        session.turn("go")
        with pytest.raises(InvalidInputError, match="4,000"):
            session.summarize("x" * 4001)
        summary = session.summarize("rounding", **given)
        assert session.summarize("rounding", **given) == summary == store.get(session.id).summary
        error = refuses("summarized", session.summarize, "another")
    assert isinstance(error, SessionAlreadySummarizedError) and error.summary_id == summary.id
    assert store.get(session.id).status == "idle" and store.search("decimal")[0].kind == "summary"
