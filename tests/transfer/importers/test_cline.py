"""Cline's session folders."""

import json
from pathlib import Path

import pytest

from namzu_store.dialects import times
from namzu_store.transfer import import_history
from namzu_store.transfer.recording import bookmarks
from tests.support import contents, run, sample
from tests.transcripts import counts
from tests.transfer.importers.changing import (
    failures,
    import_as_if_fresh,
    statuses,
    with_wrong_types,
)

START = 1_790_000_000_000
METRICS = {"inputTokens": 90, "outputTokens": 10, "cacheReadTokens": 60, "cost": 0.5}


class Cline:
    """One agent's files. An answer takes 100 tokens."""

    def __init__(self, id="1_a", start=START, **metadata):
        self.id, self.now, self.messages = id, start, []
        self.manifest = {"cwd": "/shop", "started_at": times.from_milliseconds(start)}
        self.manifest["metadata"] = {"git": {"branch": "fix"}, **metadata}
        root, _, child = id.partition("__")
        self.stem = f"source/sessions/{root}/{child or root}"

    def add(self, role, *blocks, **more):
        self.now += 1000
        content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        message = {"id": f"m{self.now}", "role": role, "content": content, "ts": self.now}
        self.messages.append(message | more)
        return self

    def ask(self, words):
        return self.add("user", f'<user_input mode="act">{words}</user_input>')

    def answer(self, *blocks, model="a"):
        return self.add("assistant", *blocks, modelInfo={"id": model}, metrics=METRICS)

    def turn(self, words):
        return self.ask(words).answer(f"re: {words}")

    def write(self, suffix, value):
        Path(self.stem).parent.mkdir(parents=True, exist_ok=True)
        Path(self.stem + suffix).write_text(json.dumps(value))

    def save(self, status="completed"):
        self.write(".messages.json", {"sessionId": self.id, "messages": self.messages})
        if "__" not in self.id:
            self.write(".json", self.manifest | {"status": status})
        return self

    def compact(self, kept):
        summary = {"role": "user", "content": "in short", "metadata": {"displayRole": "system"}}
        compaction = {
            "source_message_count": len(self.messages),
            "source_last_message_key": f"id:{self.messages[-1]['id']}",
            "messages": [summary, *self.messages[-kept:]],
        }
        self.write(".compaction.json", compaction)
        return self


@pytest.fixture(autouse=True)
def bookmark_every_session(monkeypatch):
    monkeypatch.setattr(bookmarks, "_WORTH_KEEPING", 0)


def call(id, name="read_files", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def result(id, content, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def imported(store, id="1_a"):
    assert import_history(store, "cline", "source").unreadable == []
    return store.get(id)


def test_the_cline_sample(store, home, tmp_path):
    sample("other-agents/cline", tmp_path / "HOME/.cline/data")
    run(home, "import", "cline")
    (s,) = store.sessions(children=True)
    assert s.title == "Why does the cart ignore quantities?"
    assert (s.turns, s.tool_calls, s.tokens, s.cwd) == (2, 2, 4000, "/home/dev/shop")


@pytest.mark.parametrize("path", ["", "sessions/1_a", "sessions/1_a/1_a.json"])
def test_a_session_is_found_from_any_level(store, monkeypatch, path):
    Cline().turn("one").save(), Cline("2_empty").save()
    monkeypatch.setenv("CLINE_DATA_DIR", f"source/{path}")
    assert counts(import_history(store, "cline")) == (1, 0, 0, 0)
    assert (store.get("1_a").cost, store.get("1_a").branch) == (0.5, "fix")


def test_only_what_was_typed_is_a_prompt(store):
    notice = "<mode_notice>plan is over</mode_notice>"
    agent = Cline().ask(f"{notice}\nwhat is </user_input>?").answer({"type": "novel"}, "so")
    agent.add("user", "finish now", metadata={"kind": "completion_reminder"})
    agent.ask('<user_command slash="review">cart.py</user_command>').save()
    assert import_history(store, "cline", "source").unknown == {"block novel": 1}
    assert (store.get("1_a").title, store.get("1_a").turns) == ("what is </user_input>?", 2)
    assert contents(store.messages("1_a"))[1:] == [notice, "so", "finish now", "/review cart.py"]


def test_words_in_an_unknown_block_are_kept(store):
    Cline().add("user", {"type": "dictated", "text": "why?"}).save()
    assert imported(store).title == "why?"


def test_a_call_failed_however_the_result_says_so(store):
    fine = {"query": "a", "result": '"success":false', "success": True}
    failed = {"query": "b", "result": "", "error": "no such file", "success": False}
    agent = Cline().ask("one").answer({"type": "thinking", "thinking": "hm"}, *map(call, "abcd"))
    agent.add("user", result("a", [fine, failed]), result("b", json.dumps(failed)))
    agent.add("user", result("c", "no", is_error=True), result("d", [fine])).save()
    assert (imported(store).turns, failures(store, "1_a")) == (1, ["a", "b", "c"])
    assert store.messages("1_a")[1]["reasoning"][0]["text"] == "hm"
    assert store.messages("1_a")[3]["content"] == "no such file"


def test_a_child_has_its_own_tokens_and_its_parents_folder(store):
    calls = (call(task, "spawn_agent", task=f"look {task}") for task in ("here", "there"))
    parent = Cline(aggregateUsage={"inputTokens": 180}).ask("one").answer(*calls).save()
    Cline("1_a__agent_1", parent.now).add("user", "look here").answer("seen", model="b").save()
    child = imported(store, "1_a/agent_1")
    assert (child.parent_id, child.cwd, child.model) == (store.get("1_a").id, "/shop", "b")
    assert (child.tokens, store.get("1_a").tokens) == (100, 100)
    assert child.edge.tool_call_id == "here"


def test_a_fork_pays_only_for_what_it_adds(store):
    original = Cline().turn("one").save()
    fork = Cline("2_b", original.now + 1, fork={"forkedFromSessionId": "1_a"})
    fork.messages += original.messages
    fork.turn("two").save()
    found = imported(store, "2_b")
    assert (found.title, found.tokens, found.messages) == ("two", 100, 4)
    assert found.forked_from.session_id == store.get("1_a").id


def test_a_compaction_holds_while_its_messages_do(store):
    agent = Cline().turn("one").turn("two").compact(kept=2).turn("three").save()
    imported(store)
    assert contents(store.messages("1_a")) == ["in short", "two", "re: two", "three", "re: three"]
    Path(agent.stem + ".compaction.json").unlink()
    import_as_if_fresh(store, "cline", "1_a")
    assert len(store.messages("1_a")) == 6


def test_imports_during_a_run_give_what_one_afterwards_does(store):
    agent, shown = Cline(), {"displayOnly": True, "displayRole": "error"}
    for step in (
        lambda: agent.turn("zero").ask("one").save("running"),
        lambda: agent.add("assistant", "half", call("c")).save("running"),
        lambda: (agent.messages[-1].update(metrics=METRICS), agent.save("running")),
        lambda: agent.add("user", result("c", "ok")).ask("two").save("running"),
        lambda: agent.add("assistant", "refused", metadata=shown).save("failed"),
        lambda: agent.turn("three").compact(kept=1).save(),
        lambda: agent.ask("four").save("running"),
        lambda: agent.save("cancelled"),
    ):
        step()
        import_as_if_fresh(store, "cline", "1_a")
    assert statuses(store, "1_a") == ["completed", "completed", "failed", "completed", "cancelled"]
    assert store.get("1_a").tokens == 300


def test_earlier_messages_are_not_converted_again(store):
    agent = Cline().ask("one").answer("so", {"type": "novel"}).save()
    assert import_history(store, "cline", "source").unknown == {"block novel": 1}
    agent.turn("two").save()
    report = import_history(store, "cline", "source")
    assert (report.messages, report.unknown) == (2, {})
    agent.messages[0]["content"] = "one, edited"
    agent.save()
    import_as_if_fresh(store, "cline", "1_a")


def test_a_file_that_is_half_written_loses_nothing(store):
    agent = Cline().turn("one").save()
    imported(store)
    Path(agent.stem + ".messages.json").write_text('{"messages": [{"id": "m')
    assert counts(import_history(store, "cline", "source")) == (0, 0, 0, 1)
    assert len(store.messages("1_a")) == 2
    agent.turn("two").save()
    import_as_if_fresh(store, "cline", "1_a")


@pytest.mark.slow
def test_no_shape_of_a_file_raises(store):
    agent = Cline(title="t", fork={"forkedFromSessionId": "0_z"}).ask("one")
    agent.answer(call("c", task="t"), {"type": "thinking", "thinking": "hm"})
    agent.add("user", result("c", [{"result": "r", "success": False}]), metadata={"kind": "k"})
    agent.compact(kept=1).save("cancelled")
    Cline("1_a__b", agent.now).add("user", "t").save()
    for path in Path(agent.stem).parent.iterdir():
        right = json.loads(path.read_text())
        for wrong in (*with_wrong_types(right), right):
            path.write_text(json.dumps(wrong))
            import_history(store, "cline", "source", dry_run=True)
    assert imported(store).tokens == 100


def test_a_refused_call_was_free(store):
    shown = {"displayOnly": True, "displayRole": "error"}
    Cline().ask("one").add("assistant", "refused", metadata=shown).save("failed")
    s = imported(store)
    assert (s.status, s.estimated_cost, s.turns_without_usage) == ("failed", 0, 0)
