"""Claude Code's transcripts."""

import pytest

from namzu_store.transfer import import_history
from tests.support import contents, files_of, run, sample
from tests.transcripts import Claude, facts, write


def test_the_claude_code_sample(store, home, tmp_path):
    source = sample("other-agents/claude-code", tmp_path / "HOME/.claude")
    before = files_of(source)
    assert "2 sessions added" in run(home, "import", "claude-code").stdout
    top, child = store.tree("11111111-1111-4111-8111-111111111111")
    s = top.session
    assert (s.title, s.turns, s.tool_calls, s.tokens) == (
        "Why does the cart ignore quantities?",
        2,
        2,
        4000,
    )
    assert (child.session.tokens, top.total_cost, s.model) == (1000, 0.01265, "mock-model")
    assert (s.created_at, s.updated_at) == ("2026-12-25T11:28:13.538Z", "2026-12-25T11:28:14.122Z")
    assert (
        store.search("pelican")[0].session_id == child.session.id
        and store.search("CronCreate") == []
    )
    assert files_of(source) == before


def test_what_the_tool_added_starts_no_turn_and_dead_branches_are_kept(store):
    t = Claude()
    t.user("<command-name>/model</command-name>")
    t.user(
        [{"type": "text", "text": "<ide_opened_file>a.py"}, {"type": "text", "text": "real prompt"}]
    )
    branch = t.answer("first")
    t.user("dead end"), t.answer("dead answer")
    t.tip = branch
    t.user("second try"), t.user("caveat", isMeta=True), t.answer("done")
    t.save("source")
    import_history(store, "claude-code", "source")
    assert (store.get(t.id).title, store.get(t.id).turns) == ("real prompt", 3)
    assert contents(store.messages(t.id))[3:] == ["first", "second try", "caveat", "done"]
    assert len(store.search("dead")) == 2
    t.lines += [
        {"type": "custom-title", "customTitle": "Mine"},
        {"type": "ai-title", "aiTitle": "Its"},
    ]
    t.lines.append({"type": "system", "subtype": "compact_boundary", "uuid": "b"})
    t.user("the summary", isCompactSummary=True)
    t.save("source")
    import_history(store, "claude-code", "source")
    assert (store.get(t.id).title, contents(store.messages(t.id))) == ("Mine", ["the summary"])


@pytest.mark.parametrize("together", [True, False])
def test_a_fork_is_charged_only_for_what_it_added(store, together):
    original = Claude().turn("one", cost=0.5)
    fork = original.fork().turn("two", cost=0.8)
    file = original.save("source")
    if not together:
        import_history(store, "claude-code", "source")
        file.unlink()
    fork.save("source")
    import_history(store, "claude-code", "source")
    assert [facts(store, t.id)[1:5] for t in (original, fork)] == [
        (4, 1, 200, 0.5),
        (8, 2, 200, 0.3),
    ]


def test_a_sub_agent_whose_parent_is_gone_is_listed(store):
    agent = Claude().turn("task")
    write(
        f"source/-shop/{agent.id}/subagents/x/agent-1.jsonl",
        [line | {"isSidechain": True} for line in agent.lines],
    )
    import_history(store, "claude-code", "source")
    (orphan,) = store.sessions()
    Claude(agent.id).turn("parent").save("source")
    import_history(store, "claude-code", "source")
    assert [child.id for child in store.children(agent.id)] == [orphan.id] and orphan.turns == 1
