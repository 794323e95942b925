import json

import pyarrow.parquet
import pytest

from namzu_store import transfer
from tests.keys import GITHUB
from tests.support import NASTY, chat, run, say


@pytest.fixture
def rated(store):
    """A chat whose first answer was disliked and regenerated."""
    with store.create_session(tags=["a", "b"], metadata={"plan": "pro", "seats": 5}) as session:
        session.add_message("hello")
        first = session.add_message(say("wrong"))
        with session.regenerate(first) as turn:
            turn.add_message(say("right"))
    store.annotate(session.id, "thumbs", "down", message_id=first)
    store.annotate(session.id, "score", 2.5)
    return session.id


@pytest.mark.slow
def test_the_commands_annotate_and_filter(store, home, rated):
    other = chat(store, tags=["a"], metadata={"seats": "5"})

    def listed(*filters):
        return [s["id"] for s in json.loads(run(home, "ls", "--json", *filters).stdout)]

    assert listed("--tag", "a", "--tag", "b") == listed("--metadata", "seats=5") == [rated]
    assert listed("--metadata", 'seats="5"') == [other]
    run(home, "annotate", other[-8:], "thumbs", "up")
    assert listed("--annotation", "thumbs=up") == [other]
    run(home, "annotate", other, "thumbs", "--remove")
    hits = json.loads(run(home, "search", "hello", "--json", "--annotation", "thumbs").stdout)
    assert [hit["session_id"] for hit in hits] == [rated]
    assert "KEY=VALUE" in run(home, "stats", "--metadata", "plan", code=2).stderr
    assert "--remove" in run(home, "annotate", other, "thumbs", code=2).stderr


def test_show_has_them_and_marks_the_dead_branch(home, rated):
    lines = [line.split(" #")[0] for line in run(home, "show", rated).stdout.splitlines()]
    assert {"metadata  plan=pro, seats=5", "annotated score=2.5", "rewind", "assistant"} <= {*lines}
    at = lines.index("assistant (dead branch)")
    assert lines[at + 1 : at + 3] == ["  wrong", "-- Annotated: thumbs=down"]


def test_exports_have_them_escaped_and_masked(store, rated):
    store.annotate(rated, "comment", f"{NASTY} {GITHUB}")
    texts = {
        kind: "".join(transfer.export_text(store, rated, kind, redact=True))
        for kind in ("markdown", "html", "json")
    }
    assert not [kind for kind, text in texts.items() if GITHUB in text]
    for text in (texts["markdown"].replace("\\", ""), texts["html"]):
        assert all(said in text for said in ("plan=pro", "score=2.5", "thumbs=down", "ead branch"))
    assert "<script>" not in texts["html"]
    (whole,) = json.loads(texts["json"])["sessions"]
    assert whole["session"]["metadata"] == {"plan": "pro", "seats": 5}
    assert {a["name"] for a in whole["annotations"]} == {"thumbs", "score", "comment"}
    transfer.export_parquet(store, "out")
    assert {"down", "2.5"} < {*pyarrow.parquet.read_table("out/annotations")["value"].to_pylist()}
