"""Claude Code's transcripts."""

import msgspec
import pytest

from namzu_store.dialects.claude import Line
from namzu_store.render import costs
from namzu_store.transfer import import_history
from tests.support import contents, files_of, run, sample
from tests.transcripts import Claude, facts, moment, write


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


def test_forks_are_found_when_workers_look_through_the_files(store, monkeypatch):
    keys = "namzu_store.transfer.importers.claude_code.keys"
    monkeypatch.setattr(f"{keys}._WORTH_WORKERS", 0)
    monkeypatch.setattr(f"{keys}._FILES_A_JOB", 1)
    line = [Claude().turn("one")]
    for number in range(4):
        line.append(line[-1].fork().turn(f"fork {number}"))
    for transcript in line:
        transcript.save("source")
    import_history(store, "claude-code", "source")
    assert [facts(store, t.id)[2:4] for t in line] == [(turns, 200) for turns in range(1, 6)]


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


def imported(store, *transcripts):
    """The first one's session."""
    for transcript in transcripts:
        transcript.save("source")
    assert import_history(store, "claude-code", "source").unreadable == []
    return store.get(transcripts[0].id)


def tokens_by(store, key):
    return {row.key: row.tokens for row in store.stats(key)}


def queue(t, operation, **more):
    at = moment(len(t.lines))
    t.lines.append({"type": "queue-operation", "operation": operation, "timestamp": at} | more)


def attach(t, prompt, **more):
    t.add("attachment", None, attachment={"type": "queued_command", "prompt": prompt} | more)


def test_each_call_counts_on_its_own_model_and_day(store):
    t = Claude().turn("one")
    t.lines[-1]["timestamp"] = "2026-03-02T00:00:01.000Z"
    last = t.lines[-1]["message"]
    advice = {"type": "advisor_message", "model": "wise", "input_tokens": 7}
    last["model"], last["usage"]["iterations"] = "other", [{"type": "message"}, advice]
    imported(store, t)
    assert tokens_by(store, "model") == {"m": 100, "other": 100, "wise": 7}
    assert tokens_by(store, "day") == {"2026-03-01": 100, "2026-03-02": 107}


def test_cache_writes_are_prompt_tokens_and_priced_by_their_lifetime(store):
    t = Claude()
    t.user("one"), t.answer("ok")
    t.lines[-1]["message"]["model"] = "claude-sonnet-4-5"
    t.lines[-1]["message"]["usage"] = {
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
    }
    assert imported(store, t).estimated_cost == pytest.approx((2000 * 3.75 + 1000 * 6) / 1e6)
    assert store.stats()[0].prompt_tokens == 3000


@pytest.mark.parametrize("in_steps", [False, True])
@pytest.mark.parametrize("written", ["attached", "removed", "both", "dequeued"])
def test_a_prompt_typed_during_a_turn_is_kept_once(store, written, in_steps):
    t = Claude()
    t.user("one"), t.answer(*({"type": "tool_use", "id": id, "name": "Bash"} for id in "ab"))
    if written != "attached":
        queue(t, "enqueue", content="walrus")
        queue(t, "dequeue" if written == "dequeued" else "remove")
    for id in "ab":
        t.user([{"type": "tool_result", "tool_use_id": id, "content": id}])
    if written == "dequeued":
        t.user("walrus")
    elif written != "removed":
        attach(t, "walrus")
    t.answer("both done")
    lines = t.lines
    for length in range(2 if in_steps else len(lines), len(lines) + 1):
        t.lines = lines[:length]
        session = imported(store, t)
    assert contents(store.messages(t.id))[2:] == ["a", "b", "walrus", "both done"]
    assert (session.turns, len(store.search("walrus"))) == (2, 1)


def test_what_was_queued_by_the_tool_or_taken_back_is_no_prompt(store):
    t = Claude().turn("one")
    queue(t, "enqueue", content="second thoughts"), queue(t, "popAll")
    attach(t, "the build ended", commandMode="task-notification"), t.answer("noted")
    assert (imported(store, t).turns, store.search("thoughts")) == (1, [])
    assert contents(store.messages(t.id))[-2:] == ["the build ended", "noted"]


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        (
            "<command-message>audit is running…</command-message>\n"
            "<command-name>/audit</command-name>\n<command-args>the cart</command-args>",
            "/audit the cart",
        ),
        ("<command-message>init</command-message><command-name>/init</command-name>", "/init"),
        ("<ide_selection>x = 1</ide_selection>\nexplain this", "explain this"),
        ("explain this\n<system-reminder>be brief</system-reminder>", "explain this"),
        ("<div>why is this red?</div>", "<div>why is this red?</div>"),
    ],
)
def test_a_prompt_is_what_the_person_typed(store, written, typed):
    session = imported(store, Claude().turn(written).turn(written))
    assert (session.title, session.turns) == (typed, 2)


def test_a_hosted_tool_is_a_tool_call_that_can_fail(store):
    t = Claude()
    t.user("look it up")
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    t.answer(
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": failure},
        "no luck",
    )
    imported(store, t)
    (row,) = store.stats("tool")
    assert (row.key, row.tool_calls, row.tool_errors) == ("web_search", 1, 1)


def test_a_turn_that_was_interrupted_or_failed_says_so(store):
    t = Claude().turn("one")
    t.user("[Request interrupted by user]"), t.user("two"), t.answer("API Error: overloaded")
    t.lines[-1]["isApiErrorMessage"] = True
    imported(store, t)
    assert [turn.status for turn in store.turns(t.id)] == ["cancelled", "failed"]


def test_the_branch_the_files_and_a_late_cwd_are_kept(store):
    t = Claude()
    t.user("one", cwd=None, gitBranch="main")
    t.answer({"type": "tool_use", "id": "t", "name": "Edit", "input": {"file_path": "/shop/a.py"}})
    t.lines[-1]["gitBranch"] = "fix"
    session = imported(store, t)
    assert (session.cwd, session.branch) == ("/shop", "fix")
    assert store.sql("SELECT path, action FROM touched_files") == [
        {"path": "/shop/a.py", "action": "edit"}
    ]


def test_a_title_can_be_changed_back(store):
    t = Claude().turn("one")
    for title in ("Cart", "Cookie", "Cart"):
        t.lines.append({"type": "custom-title", "customTitle": title})
        assert imported(store, t).title == title


@pytest.mark.parametrize("together", [True, False])
def test_a_summary_names_the_session_that_has_its_leaf(store, together):
    old, new = Claude().turn("old"), Claude().turn("new")
    if not together:
        imported(store, old)
    new.lines.insert(0, {"type": "summary", "summary": "Of the old", "leafUuid": old.tip})
    assert imported(store, new, *[old] * together).title == "new"
    assert store.get(old.id).title == "Of the old"


@pytest.mark.parametrize("is_begun", [True, False])
def test_a_summary_waits_for_its_leaf(store, is_begun):
    old, new = Claude().turn("old"), Claude().turn("new " + "long " * 20_000)
    if is_begun:
        imported(store, old)
    new.lines.insert(0, {"type": "summary", "summary": "Of the old", "leafUuid": old.turn("2").tip})
    imported(store, new), imported(store, new.turn("read from a bookmark"))
    assert imported(store, old).title == "Of the old"


def test_colour_codes_are_no_part_of_a_title(store):
    t = Claude().turn("\x1b[0m" * 100 + "Why \x1b[1;31mFAIL\x1b(B\x1b[mED [32m?")
    assert imported(store, t).title == "Why FAILED [32m?"
    t.lines.append({"type": "custom-title", "customTitle": "\x1b[32mCart\x1b[0m"})
    assert imported(store, t).title == "Cart"


def test_an_id_that_is_used_again_is_another_session(store):
    old = Claude().turn("old")
    new = Claude(old.id).turn("new")
    for transcript in (old, new, new.turn("more")):
        transcript.save("source")
        import_history(store, "claude-code", "source")
    assert {s.title: s.tokens for s in store.sessions()} == {"old": 200, "new": 400}


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("repeated_from", [0, 5, 6])
def test_a_repeat_counts_once_wherever_it_begins(store, repeated_from, together):
    original = Claude().turn("one").turn("two")
    copy = original.fork().turn("three")
    del copy.lines[:repeated_from]
    if not together:
        imported(store, original)
    session = imported(store, copy, original)
    assert (session.title, session.tokens) == ("three", 200)
    assert session.forked_from.session_id == store.get(original.id).id
    (total,) = store.stats()
    assert (total.turns, total.tool_calls, total.tokens) == (3, 3, 600)


def test_a_copy_that_keeps_the_id_in_its_lines_is_a_fork(store):
    original, copy = Claude().turn("one"), Claude()
    copy.lines, copy.tip = list(original.lines), original.tip
    session = imported(store, copy.turn("two"), original)
    assert session.forked_from.session_id == store.get(original.id).id
    assert tokens_by(store, "model") == {"m": 400}


def test_a_transcript_that_is_in_two_folders_is_one_session(store):
    t = Claude().turn("one")
    write(f"source/-old-place/{t.id}.jsonl", t.lines)
    assert imported(store, t.turn("two")).tokens == 400 and len(store.sessions()) == 1
    assert len(store.messages(t.id)) == 8


def test_a_caveat_that_is_repeated_after_clear_makes_no_fork(store):
    old = Claude()
    old.user("Caveat", isMeta=True)
    new = old.fork()
    imported(store, old.turn("old"))
    new.user("<command-name>/clear</command-name>")
    imported(store, new)
    session = imported(store, new.turn("new"))
    assert (session.forked_from, session.turns, session.title) == (None, 1, "new")


@pytest.mark.parametrize("folder", ["", "{id}/subagents/", "{id}/subagents/team/"])
def test_a_sub_agent_is_a_child_and_in_its_parents_total(store, folder):
    parent = Claude().turn("one", cost=2)
    lines = [line | {"isSidechain": True} for line in Claude(parent.id).turn("task").lines]
    stem = f"source/-shop/{folder.format(id=parent.id)}agent-a"
    write(f"{stem}.jsonl", lines)
    write(f"{stem}.meta.json", [{"toolUseId": "t1", "description": "Look around"}])
    top, child = store.tree(imported(store, parent).id)
    assert (child.session.edge.tool_call_id, child.session.turns) == ("t1", 1)
    assert (top.total_tokens, top.total_estimated_cost, top.total_unpriced_tokens) == (400, 2, 0)
    rows = {row.key: row for row in store.stats("session")}
    own = child, child.session, rows[child.session.id], *store.turns(child.session.id)
    assert [costs.shown(item) for item in own] == ["in parent"] * 4
    assert (child.session.covered_tokens, costs.shown(*rows.values())) == (200, "$2.00")


def test_unknown_lines_are_counted_and_named_and_bookkeeping_is_not(store):
    t = Claude().turn("one")
    t.lines += [{"type": kind} for kind in ("hologram", "file-history-snapshot", "hologram")]
    t.save("source")
    write("source/-shop/no-messages.jsonl", [{"type": "hologram"}, {}])
    report = import_history(store, "claude-code", "source")
    assert (report.unknown, report.unreadable) == ({"hologram": 3, "(no type)": 1}, [])


def test_records_that_share_a_line_are_all_read(store):
    t = Claude().turn("one").turn("two")
    file = t.save("source")
    file.write_bytes(file.read_bytes().replace(b"\n", b"", 6))
    import_history(store, "claude-code", "source")
    assert facts(store, t.id)[:4] == (2, 8, 2, 400)


@pytest.mark.parametrize("odd", [None, 7, "x", [], [7], {}, {"type": []}], ids=repr)
def test_a_field_of_any_shape_costs_at_most_its_line(store, odd):
    fields = [field.encode_name for field in msgspec.structs.fields(Line)]
    t = Claude().turn("first")
    for kind in ("user", "assistant", "attachment", "queue-operation", "cost-state", "summary"):
        message = dict.fromkeys(("id", "model", "usage", "content"), odd)
        usual = {"operation": "enqueue", "totalCostUSD": 1, "summary": "Its", "leafUuid": t.tip}
        for field in fields:
            t.add(kind, message, attachment={"type": "queued_command", "prompt": odd}, **usual)
            t.lines[-1][field] = odd
    t.turn("last").save("source")
    import_history(store, "claude-code", "source")
    assert (store.get(t.id).tokens, len(store.search("last"))) == (400, 2)


@pytest.mark.parametrize(("model", "cost", "lacking"), [("m", None, 1), ("<synthetic>", 0, 0)])
def test_an_answer_with_no_usage_is_free_only_if_no_model_gave_it(store, model, cost, lacking):
    t = Claude()
    t.user("one"), t.add("assistant", {"role": "assistant", "model": model, "content": "so"})
    imported(store, t)
    (row,) = store.stats()
    assert (row.estimated_cost, row.turns_without_usage) == (cost, lacking)
