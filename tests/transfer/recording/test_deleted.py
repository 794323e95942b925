"""An import does not undo what the user did."""

from namzu_store.transfer import import_history
from tests.support import run
from tests.transcripts import Claude, counts


def test_a_deleted_session_comes_back_only_when_asked_for(store, home, tmp_path):
    made = Claude().turn("one")
    import_history(store, "claude-code", made.save("source").parents[1])
    store.delete(made.id)
    made.turn("two").save("source")
    Claude(made.id).turn("task").save("child").rename(tmp_path / "source/-shop/agent-a.jsonl")
    for _ in "12":
        assert "left out 2 sessions" in run(home, "import", "claude-code", "source").stderr
    assert store.sync().sessions == 0
    assert import_history(store.for_tenant("other"), "claude-code", "source").added == 2
    run(home, "import", "claude-code", "source", "--restore-deleted")
    store.refresh()
    assert [node.session.turns for node in store.tree(store.sessions(None)[0].id)] == [2, 1]
    assert store.sync().sessions == 4


def test_a_cold_session_is_reported_only_if_its_source_has_grown(store, tmp_path):
    made = Claude().turn("one")
    import_history(store, "claude-code", made.save("source"))
    store.archive.put(made.id, tmp_path / "cold")
    assert counts(import_history(store, "claude-code", made.save("source"))) == (0, 0, 1, 0)
    (problem,) = import_history(store, "claude-code", made.turn("two").save("source")).unreadable
    assert "cold storage" in problem.detail
