"""The SDK's older layout."""

import shutil

from namzu_store import Actor
from namzu_store.transfer import import_history
from tests.support import contents, files_of, sample
from tests.transcripts import counts, write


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
