"""OpenCode's database, and its earlier tree of files."""

import json
from pathlib import Path

import apsw
import pytest

import namzu_store
from namzu_store.transfer import import_history
from namzu_store.transfer.recording import bookmarks
from tests.support import contents, run, sample
from tests.transcripts import counts, facts
from tests.transfer.importers.changing import (
    failures,
    import_as_if_fresh,
    statuses,
    with_wrong_types,
)
from tests.transfer.importers.opencode_data import TOKENS, OpenCode, finish, text, tool
from tests.work import Meter

ABORTED = {"name": "MessageAbortedError"}


@pytest.fixture(autouse=True)
def bookmark_every_session(monkeypatch):
    monkeypatch.setattr(bookmarks, "_WORTH_KEEPING", 0)


@pytest.fixture
def agent():
    made = OpenCode().session("ses_a")
    yield made
    made.db.close()


def imported(store, id="ses_a"):
    assert import_history(store, "opencode", "source").unreadable == []
    return store.get(id)


def test_the_opencode_sample(store, home, tmp_path):
    sample("other-agents/opencode", tmp_path / "HOME/.local/share/opencode")
    run(home, "import", "opencode")
    (s,) = store.sessions(children=True)
    assert (s.title, s.turns, s.tool_calls, s.tokens) == ("Cart ignores quantities", 2, 2, 4000)
    assert (s.cwd, s.cost, s.model) == ("/home/dev/shop", 0.01, "gpt-4o")


def test_the_variables_move_the_database(store, tmp_path, monkeypatch):
    OpenCode("data/opencode/other.sqlite").session("ses_a").turn("one")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("OPENCODE_DB", "other.sqlite")
    assert counts(import_history(store, "opencode")) == (1, 0, 0, 0)


def test_only_what_was_typed_is_a_prompt(store, agent):
    image = {"type": "file", "mime": "image/png", "url": "data:image/png;base64,AAAA"}
    agent.message("user", text("a file", synthetic=True), text("why?"), image)
    agent.answer({"type": "reasoning", "text": "hm"}, text("so"), finish(), {"type": "novel"})
    agent.message("user", text("go on", synthetic=True), text("a notice", ignored=True))
    agent.session("ses_empty")
    report = import_history(store, "opencode", "source")
    assert (report.added, report.unknown) == (1, {"part novel": 1})
    prompt, added, answer, last = store.messages("ses_a")
    assert (store.get("ses_a").title, store.get("ses_a").turns) == ("why?", 1)
    assert (prompt["content"][1]["data"], added["content"]) == ("AAAA", "a file")
    assert (answer["reasoning"][0]["text"], last["content"]) == ("hm", "go on")


def test_words_in_an_unknown_part_are_kept(store, agent):
    agent.message("user", {"type": "dictated", "text": "why?"})
    assert imported(store).title == "why?"


@pytest.mark.parametrize(
    ("release", "total", "tokens"), [("1.19.5", 0, 100), ("1.1.34", 0, 97), ("1.3.0", 97, 97)]
)
def test_reasoning_counts_once_in_every_release(store, agent, release, total, tokens):
    agent.session("ses_b", release=release).message("user", text("one"))
    agent.answer(text("so"), finish(total=total))
    assert imported(store, "ses_b").tokens == tokens


def test_each_step_is_a_call_of_its_own_model(store, agent):
    agent.message("user", text("one"))
    steps = tool("c1"), finish(), {"type": "step-start"}, text("so"), finish()
    agent.answer(*steps, tokens=TOKENS, cost=1)
    agent.answer(text("no step part"), tokens=TOKENS, cost=0.25, modelID="b")
    assert (imported(store).tokens, store.get("ses_a").cost) == (300, 1.25)
    assert {row.key: row.tokens for row in store.stats(by="model")} == {"a": 200, "b": 100}
    assert contents(store.messages("ses_a")) == ["one", "", "ok", "so", "no step part"]


def test_calls_and_turns_that_failed(store, agent):
    agent.message("user", text("one"))
    agent.answer(
        tool("error", status="error", error="no such file"),
        tool("exit", "bash", metadata={"exit": 3}),
        tool("fine", "bash", metadata={"exit": 0}),
        tool("invalid", "invalid"),
        tool("killed", "bash", metadata={"exit": None}),
        tool("left", status="running"),
        error=ABORTED,
    )
    agent.message("user", text("two"))
    agent.answer(text("half"), error={"name": "APIError", "data": {"message": "refused"}})
    assert imported(store).tool_calls == 6
    assert failures(store, "ses_a") == ["error", "exit", "invalid", "killed", "left"]
    assert statuses(store, "ses_a") == ["cancelled", "failed"]
    assert contents(store.messages("ses_a"))[-1] == "two"


@pytest.mark.parametrize("as_tree", [False, True])
def test_a_sub_agent_is_a_child_of_its_call(store, agent, as_tree):
    agent.message("user", text("one"))
    agent.answer(tool("c0", "task"), tool("c1", "task", metadata={"sessionId": "ses_b"}), finish())
    agent.session("ses_b", "Look (@general subagent)", parent="ses_a").turn("look")
    agent.save_tree("old/storage")
    import_history(store, "opencode", "old" if as_tree else "source")
    child = store.get("ses_b")
    assert (child.parent_id, child.tokens) == (store.get("ses_a").id, 100)
    edge = child.edge
    assert (edge.description, edge.tool_call_id) == ("Look", "c1")


def test_a_fork_pays_only_for_what_it_adds(store, agent):
    agent.turn("one")
    asked, answered = (row[2] for row in agent.rows("message"))
    agent.session("ses_b").message("user", text("one"), created=asked)
    agent.answer(text("re: one"), finish(), created=answered)
    agent.turn("two")
    fork = imported(store, "ses_b")
    assert (fork.title, fork.tokens, fork.messages) == ("two", 100, 4)
    assert fork.forked_from.session_id == store.get("ses_a").id


def test_a_compaction_keeps_its_tail_until_it_is_undone(store, agent):
    agent.turn("one")
    request = agent.message("user", {"type": "compaction", "tail_start_id": agent.turn("two")})
    summary = agent.answer(text("in sh"), summary=True, time={})
    import_as_if_fresh(store, "opencode", "ses_a")
    agent.answer(text("in short"), finish(), summary=True, finish="stop", id=summary)
    import_as_if_fresh(store, "opencode", "ses_a")
    assert contents(store.messages("ses_a"))[1:] == ["in short", "two", "re: two"]
    agent.revert(request)
    import_as_if_fresh(store, "opencode", "ses_a")
    assert contents(store.messages("ses_a")) == ["one", "re: one", "two", "re: two"]
    assert (store.get("ses_a").turns, store.get("ses_a").tokens) == (2, 300)


def test_a_prompt_that_is_sent_again_after_an_overflow_is_one_turn(store, agent):
    agent.message("user", text("long"))
    agent.message("user", {"type": "compaction", "auto": True, "overflow": True})
    agent.answer(text("in short"), summary=True, finish="stop")
    agent.turn("long")
    assert imported(store).turns == 1


def test_undo_redo_and_a_new_prompt(store, agent):
    agent.turn("one")
    second = agent.turn("two")
    for undone, said in ((None, 4), (second, 2), (None, 4)):
        agent.revert(undone)
        import_as_if_fresh(store, "opencode", "ses_a")
        assert len(store.messages("ses_a")) == said
    agent.db.execute("DELETE FROM message WHERE id >= ?", (second,))
    agent.turn("three")
    assert imported(store).tokens == 300 and store.search("two")
    assert contents(store.messages("ses_a")) == ["one", "re: one", "three", "re: three"]


@pytest.mark.parametrize("error", [None, ABORTED, {"name": "APIError"}])
def test_imports_during_an_answer_give_what_one_afterwards_does(store, agent, error):
    prompt = agent.message("user", text("one"))
    answer = f"msg_{agent.tick()}"
    for step in (
        lambda: None,
        lambda: agent.message("user", text("one"), text("and more"), id=prompt),
        lambda: agent.answer(text("walr"), id=answer, time={}),
        lambda: agent.answer(text("walrus"), tool("c", status="running"), id=answer, time={}),
        lambda: agent.message("user", text("typed meanwhile")),
        lambda: agent.answer(text("walrus"), tool("c"), finish(), id=answer, time={}),
        lambda: agent.answer(id=answer, error=error),
        lambda: agent.turn("two"),
    ):
        step()
        import_as_if_fresh(store, "opencode", "ses_a")
    assert (store.get("ses_a").turns, store.get("ses_a").tokens) == (3, 200)
    assert len(store.search("walrus")) == 1


def test_a_command_that_ends_after_its_message_is_corrected(store, agent):
    agent.message("user", text("one"))
    answer = agent.answer(tool("c", "bash", status="running"))
    imported(store)
    agent.answer(tool("c", "bash"), id=answer)
    import_as_if_fresh(store, "opencode", "ses_a")


def test_a_migrated_session_counts_once(store, agent):
    agent.turn("one")
    agent.save_tree("source/storage")
    agent.save_tree("before/storage")
    assert counts(import_history(store, "opencode", "before")) == (1, 0, 0, 0)
    agent.turn("two")
    assert counts(import_history(store, "opencode", "source")) == (0, 1, 0, 0)
    assert counts(import_history(store, "opencode", "source/storage")) == (0, 0, 0, 0)
    assert (store.get("ses_a").tokens, len(store.messages("ses_a"))) == (200, 4)


@pytest.mark.parametrize("path", ["", "storage", "storage/session/p/ses_a.json"])
def test_a_tree_gives_what_the_database_does(store, agent, tmp_path, path):
    for prompt in ("one", "two"):
        agent.turn(prompt)
        agent.save_tree("old/storage")
        import_history(store, "opencode", Path("old", path))
    with namzu_store.open(tmp_path / "other") as other:
        imported(other)
        assert facts(store, "ses_a") == facts(other, "ses_a")


def test_a_bad_row_or_database_costs_only_itself(store, agent):
    agent.turn("one"), agent.turn("two")
    agent.db.execute("UPDATE part SET data = x'7bff' WHERE data LIKE '%re: one%'")
    Path("source/opencode-dev.db").write_text("no database" * 100)
    report = import_history(store, "opencode", "source")
    assert [Path(p.log_path).name for p in report.unreadable] == ["opencode-dev.db", "opencode.db"]
    assert contents(store.messages("ses_a")) == ["one", "two", "re: two"]


@pytest.mark.slow
def test_no_shape_of_a_row_raises(store, agent):
    agent.message(
        "user", text("one"), {"type": "file", "mime": "image/png", "url": "data:;base64,"}
    )
    call = tool("c", "bash", metadata={"exit": 1}, time={"start": 1, "end": 2}, attachments=[{}])
    agent.answer(call, finish(), error={"name": "E", "data": {"message": "m"}}, summary=False)
    agent.message("user", {"type": "compaction", "tail_start_id": "x"})
    agent.answer(text("short"), summary=True, finish="stop")
    for table in ("message", "part"):
        for id, *_, data in agent.rows(table):
            for wrong in (*with_wrong_types(json.loads(data)), json.loads(data)):
                sql = f"UPDATE {table} SET data = ? WHERE id = ?"
                agent.db.execute(sql, (json.dumps(wrong), id))
                import_history(store, "opencode", "source", dry_run=True)
    assert imported(store).tokens == 100


@pytest.mark.slow
def test_work_follows_what_is_new_and_not_the_database_or_session(tmp_path):
    work = {}
    for turns in (60, 300):
        agent = OpenCode(f"{turns}/opencode.db")
        for number in range(2):
            agent.session(f"ses_{number}")
            for _ in range(turns):
                agent.turn("word " * 400)
        agent.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        with Meter() as meter, namzu_store.open(tmp_path / f"home{turns}") as store:
            import_history(store, "opencode", str(turns))
            agent.turn("one")  # a process checks a short log whole, the first time that it appends
            import_history(store, "opencode", str(turns))
            with meter.counting() as idle:
                assert counts(import_history(store, "opencode", str(turns))) == (0, 0, 2, 0)
            agent.turn("two")
            with meter.counting() as work[turns]:
                assert counts(import_history(store, "opencode", str(turns))) == (0, 1, 1, 0)
        assert idle["SQLite steps"] == 0 and idle["bytes read"] < 4096 and idle["files"] < 40
    assert work[300]["bytes read"] < 2 * work[60]["bytes read"]
    assert work[300]["Python lines"] < 1.5 * work[60]["Python lines"]


def test_a_refused_call_was_free(store, agent):
    agent.message("user", text("one"))
    agent.message("assistant", error={"name": "APIError"})
    s = imported(store)
    assert (s.status, s.estimated_cost, s.turns_without_usage) == ("failed", 0, 0)
