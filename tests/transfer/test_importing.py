import json
import re
import shutil
import signal
import subprocess

import pytest

import namzu_store
from namzu_store import Actor
from namzu_store.transfer import import_history
from tests.format_checker import check_home
from tests.support import CLI, contents, eventually, files_of, run, sample
from tests.transcripts import Claude, Codex, write


def counts(report):
    return report.added, report.updated, report.unchanged, len(report.unreadable)


def facts(store, id):
    s = store.get(id)
    return s.turns, s.messages, s.tool_calls, s.tokens, s.cost, s.status, store.messages(id)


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


def test_the_codex_sample(store, home, tmp_path):
    sample("other-agents/codex", tmp_path / "HOME/.codex")
    run(home, "import", "codex")
    (s,) = store.sessions(children=True)
    assert (s.title, s.turns, s.tool_calls, s.tokens, s.cost) == (
        "Why does the cart ignore quantities?",
        2,
        1,
        3000,
        None,
    )
    assert len(store.search("walrus")) == 1 and s.model == "mock-model"


def test_the_legacy_sample(store, home, tmp_path):
    root = sample("legacy/root", tmp_path / "old")
    assert counts(import_history(store, "legacy", root)) == (6, 0, 0, 0)
    first, child, grandchild = store.ancestry("ses_353mijta204q")
    assert (first.messages, first.turns, first.tool_calls, first.tokens, first.owner_version) == (
        4,
        1,
        1,
        500,
        1,
    )
    assert (first.actor, first.previous_actors, first.thread) == (
        Actor("usr_c"),
        (Actor("usr_a"),),
        "top_cart",
    )
    assert len(store.replay.checkpoints("ses_w769ysyw7nic")) == 2
    assert (child.messages, child.summary.text) == (2, "Totals round half to even.")
    assert (grandchild.messages, grandchild.edge.kind) == (0, "intervention")
    assert len(store.messages("ses_zbgbr8r22kci")) == 2 and store.search("refunds chapter")
    assert store.get("ses_c3cwzhyo1c7n").tokens == 250
    assert len(store.replay.prepare("ses_c3cwzhyo1c7n", "cp_emergency_3g4hnskjtnl5").messages) == 3
    assert [s.messages for s in store.for_tenant("tnt_beta").sessions()] == [1]
    assert [p.name for p in store.projects.list()] == ["billing", "shop"]
    assert store.for_tenant("tnt_alpha").memory.list(project="/srv/shop").notes[0].title == "Money"
    before = {k: v for k, v in files_of(home / "projects").items() if "lease" not in k}
    shutil.rmtree(home / "store")
    assert counts(import_history(store, "legacy", root)) == (0, 0, 6, 0)
    assert {k: v for k, v in files_of(home / "projects").items() if "lease" not in k} == before


def test_older_legacy_versions_child_runs_and_what_cannot_be_read(store, tmp_path):
    session = tmp_path / "old/projects/prj_1/sessions/ses_1"
    history = [
        {"role": "user", "content": "one", "timestamp": 1000},
        {"role": "assistant", "content": "ok", "timestamp": 2001},
    ]
    more = [
        {"role": "user", "content": "two", "timestamp": 3000},
        {"role": "assistant", "content": "ok", "timestamp": 4001},
    ]
    write(session / "session.json", [{"threadId": "thd_x"}])
    for name, started, messages in (
        ("run_a", 2000, history),
        ("run_b", 4000, history + more),
        ("run_b/children/run_c", 4000, more),
    ):
        write(
            session / f"runs/{name}/run.json",
            [{"status": "completed", "startedAt": started, "tokenUsage": {"totalTokens": 5}}],
        )
        write(
            session / f"runs/{name}/messages.json",
            [[{"role": "system", "content": "s"}, *messages]],
        )
    write(
        session.parent / "ses_2/messages.jsonl",
        [{"message": history[0]}, {"message": history[1], "schemaVersion": 9}],
    )
    write(tmp_path / "old/state/sessions.sqlite", [])
    report = import_history(store, "legacy", tmp_path / "old")
    assert [(p.log_path.rpartition("/")[2], p.seq) for p in report.unreadable] == [
        ("messages.jsonl", 2),
        ("sessions.sqlite", None),
    ]
    assert contents(store.messages("ses_1")) == ["one", "ok", "two", "ok"]
    top, child = store.tree("ses_1")
    assert (top.session.thread, top.session.turns, top.total_tokens, child.session.messages) == (
        "top_x",
        2,
        15,
        2,
    )


def test_a_transcript_imported_at_every_length_ends_as_one_imported_once(store, tmp_path):
    whole = Claude().turn("one", cost=0.5).turn("two", cost=0.75)
    growing = Claude(whole.id)
    for line in whole.lines:
        growing.lines.append(line)
        growing.save("source")
        import_history(store, "claude-code", "source")
    with namzu_store.open(tmp_path / "once") as once:
        import_history(once, "claude-code", "source")
        assert facts(store, whole.id) == facts(once, whole.id)
        assert facts(once, whole.id)[:6] == (2, 8, 2, 400, 0.75, "idle")
        assert store.stats("tool") == once.stats("tool") and once.stats("tool")[0].tool_errors == 2
    assert counts(import_history(store, "claude-code", "source")) == (0, 0, 1, 0)
    shutil.rmtree("source/-shop")
    import_history(store, "claude-code", "source")
    assert store.get(whole.id).messages == 8


def test_an_import_cut_off_after_any_line_is_carried_on(tmp_path):
    transcript = Claude().turn("one", cost=0.5).turn("two", cost=0.75)
    transcript.save("source")
    with namzu_store.open(tmp_path / "whole") as whole:
        import_history(whole, "claude-code", "source")
        expected, log = facts(whole, transcript.id), whole.files(transcript.id).log
    lines = log.read_bytes().splitlines(keepends=True)
    for kept in range(2, len(lines)):
        home = shutil.copytree(tmp_path / "whole/projects", tmp_path / f"{kept}/projects").parent
        (home / log.relative_to(tmp_path / "whole")).write_bytes(
            b"".join(lines[:kept]) + lines[kept][:40]
        )
        with namzu_store.open(home) as store:
            import_history(store, "claude-code", "source")
            assert facts(store, transcript.id) == expected, kept
        check_home(home)


@pytest.mark.parametrize(
    "resave",
    [lambda data: data.replace(b"\n", b"\r\n"), lambda data: b"\xef\xbb\xbf" + data,
     lambda data: b"\n" + data.replace(b"\n", b"\n \n"), lambda data: data.rstrip(),
     lambda data: re.sub(rb'(_tokens": \d+)', rb"\1.0", data)],
    ids=["crlf", "bom", "blank-lines", "no-last-newline", "numbers-with-a-point"],
)  # fmt: skip
@pytest.mark.parametrize("source", ["claude-code", "codex"])
def test_a_file_as_people_save_it_is_the_same_transcript(store, tmp_path, source, resave):
    transcript = Claude().turn("a\u2028b \ud83d") if source == "claude-code" else Codex().turn("a")
    file = transcript.save("source")
    import_history(store, source, "source")
    file.write_bytes(resave(file.read_bytes()))
    assert counts(import_history(store, source, "source")) == (0, 0, 1, 0)
    with namzu_store.open(tmp_path / "other") as other:
        import_history(other, source, "source")
        assert facts(other, transcript.id) == facts(store, transcript.id)


def test_one_bad_line_costs_that_line_and_a_dry_run_writes_nothing(store, home, tmp_path):
    transcript = Claude().turn("one").turn("x" * (5 << 20))
    file = transcript.save("source")
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(
        b"".join([*lines[:2], bytes(99) + b"\n", b"[1]\n", b"[" * 9000 + b"\n", *lines[2:]])
    )
    dry = import_history(namzu_store.open(tmp_path / "none"), "claude-code", "source", dry_run=True)
    assert not (tmp_path / "none").exists()
    assert dry == import_history(store, "claude-code", "source")
    assert [p.seq for p in dry.unreadable] == [3, 4, 5] and store.get(transcript.id).messages == 8
    assert f"{file.name}:3" in run(home, "import", "claude-code", "source").stderr
    assert "nothing at" in run(home, "import", "codex", code=1).stderr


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


@pytest.mark.parametrize("parent_is_there", [True, False])
def test_codex_history_copied_from_a_parent_is_not_charged_again(store, parent_is_there):
    parent = Codex().turn("one").turn("two")
    fork = Codex(20, forked_from_id=parent.id).inherit(parent).turn("three")
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
    helper = Codex(30, source=spawned).inherit(parent).turn("four")
    for rollout in (fork, helper, *[parent] * parent_is_there):
        file = rollout.save("source")
    import_history(store, "codex", "source")
    assert [(store.get(r.id).turns, store.get(r.id).tokens) for r in (fork, helper)] == [
        (3, 100)
    ] * 2
    assert store.get(helper.id).parent_id == store.get(fork.id).forked_from.session_id
    shutil.move(file, write("source/archived_sessions/x", []).parent)
    assert counts(import_history(store, "codex", "source")) == (0, 0, 2 + parent_is_there, 0)


def test_codex_rollbacks_and_compactions_move_the_fold(store):
    rollout = Codex().turn("one").turn("two")
    rollout.add("event_msg", type="thread_rolled_back", num_turns=1)
    rollout.save("source")
    import_history(store, "codex", "source")
    assert "two" not in contents(store.messages(rollout.id)) and store.get(rollout.id).tokens == 200
    rollout.add("compacted", message="in short")
    rollout.save("source")
    import_history(store, "codex", "source")
    assert contents(store.messages(rollout.id)) == ["in short"]


def test_a_large_import_runs_in_workers(store):
    for _ in range(12):
        Claude().turn("word " * 100_000).save("source")
    assert counts(import_history(store.for_tenant("t"), "claude-code", "source")) == (12, 0, 0, 0)
    assert len(store.for_tenant("t").sessions()) == 12


def test_watch_imports_as_files_change(store, home):
    transcript = Claude().turn("one")
    transcript.save("source")
    watcher = subprocess.Popen(
        [*CLI, "--home", home, "watch", "--import", "claude-code=source"], stderr=subprocess.PIPE
    )
    try:
        for turns in (1, 2):
            eventually(
                lambda n=turns: (
                    [s["turns"] for s in json.loads(run(home, "ls", "--json").stdout)] == [n]
                )
            )
            transcript.turn("more").save("source")
    finally:
        watcher.send_signal(signal.SIGTERM)
    assert b"Traceback" not in watcher.communicate(timeout=60)[1] and watcher.returncode == 0
