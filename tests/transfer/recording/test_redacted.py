"""An import does not bring back what was redacted."""

import json

import pytest

from namzu_store.transfer import import_history
from tests.support import on_disk
from tests.transcripts import Claude, counts


@pytest.mark.parametrize("text", ["zq7Wx9kLmP2vRt5yBn8cHd3f", 'zq7Wx9kL"é\\'])
def test_not_from_a_source_that_grew_was_forked_or_is_read_anew(store, home, monkeypatch, text):
    made = Claude().turn(f"use {text}").turn(json.dumps({"key": text}))
    made.lines.append({"type": "custom-title", "customTitle": f"About {text[:9]}…"})
    import_history(store, "claude-code", made.save("source").parents[1])
    store.redact(text)
    before = store.messages(made.id)

    def imported():
        report = import_history(store, "claude-code", "source")
        assert on_disk(home, text[:8]) == on_disk(home, text[:8].lower()) == []
        return counts(report)

    made.save("source")
    assert imported() == (0, 0, 1, 0)
    made.turn(f"again {text}").save("source")
    assert imported() == (0, 1, 0, 0)
    made.fork().turn("on").save("source")
    assert imported()[0] == 1
    for module in ("importing", "recording.sessions"):
        monkeypatch.setattr(f"namzu_store.transfer.{module}.REVISION", 99)
    assert imported()[1] == 2
    assert store.messages(made.id)[: len(before)] == before
    assert [r for r in store.records(made.id) if r.data.get("action") == "namzu_store.redacted"]
