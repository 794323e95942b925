"""pi's sessions."""

import pytest

from namzu_store.transfer import import_history
from tests.logs import new_id
from tests.support import contents, run, sample
from tests.transcripts import counts, moment, write
from tests.transfer.importers import checks
from tests.transfer.importers.checks import total


class Pi:
    """Each model call takes 100 tokens, 50 of them cached, and costs a cent."""

    def __init__(self, second=0, **header):
        self.id, self.second, self.leaf = new_id(), second, None
        opening = {"type": "session", "version": 3, "id": self.id, "cwd": "/shop"}
        self.lines = [opening | {"timestamp": moment(second)} | header]

    def add(self, kind, **fields):
        self.second += 1
        parent, self.leaf = self.leaf, new_id()[-8:]
        entry = {"type": kind, "id": self.leaf, "parentId": parent}
        self.lines.append(entry | {"timestamp": moment(self.second)} | fields)
        return self

    def say(self, role, content=None, **fields):
        return self.add("message", message={"role": role, "content": content} | fields)

    def answer(self, *blocks, **fields):
        content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        usage = {"input": 30, "cacheRead": 50, "cacheWrite": 10, "output": 10}
        usage["cost"] = {"total": 0.01}
        return self.say("assistant", content, model="m", usage=usage, **fields)

    def turn(self, prompt):
        return self.say("user", [{"type": "text", "text": prompt}]).answer(prompt.upper())

    def call(self, id, name="read", *, fails=False, **arguments):
        self.answer({"type": "toolCall", "id": id, "name": name, "arguments": arguments})
        return self.say("toolResult", "done", toolCallId=id, isError=fails)

    def go_to(self, leaf):
        self.leaf = leaf
        return self

    def fork(self):
        new = Pi(self.second + 5, parentSession=f"/elsewhere/2026-03-01_{self.id}.jsonl")
        new.lines += self.lines[1:]
        return new.go_to(self.leaf)

    def save(self, lines=None):
        return write(f"pi/sessions/--shop--/2026-03-01_{self.id}.jsonl", self.lines[:lines])


def imported(store, *made):
    """The session of the last one."""
    for one in made:
        one.save()
    report = import_history(store, "pi", "pi")
    assert (report.unreadable, report.unknown) == ([], {})
    return store.get(made[-1].id)


def context(store, made):
    return contents(store.messages(imported(store, made).id))


def busy():
    made = Pi().turn("one").call("c", path="a.py", fails=True)
    fork, one = made.fork().turn("forked"), made.leaf
    dead = made.turn("dead").leaf
    made.go_to(one).add("branch_summary", summary="tried it").say("user", "two")
    kept = made.leaf
    made.answer(stopReason="error", errorMessage="busy").answer("TWO").add("session_info", name="N")
    made.say("bashExecution", command="ls", output="a.py", excludeFromContext=True)
    made.add("compaction", summary="short", firstKeptEntryId=kept).turn("three")
    made.go_to(dead).say("user", "four").answer(stopReason="aborted")
    return [made.turn("five"), fork]


def test_the_sample(store, home, tmp_path):
    sample("other-agents/pi", tmp_path / "HOME/.pi/agent")
    run(home, "import", "pi")
    (s,) = store.sessions(children=True, file="cart.py")
    assert (s.title, s.cwd) == ("Why does the cart ignore quantities?", "/home/dev/shop")
    assert (s.turns, s.tool_calls, s.tokens, total(store, "cached_tokens")) == (2, 2, 4000, 2400)


@pytest.mark.parametrize(
    ("name", "folder"),
    [("PI_CODING_AGENT_DIR", "pi"), ("PI_CODING_AGENT_SESSION_DIR", "pi/sessions/--shop--")],
)
def test_a_variable_moves_the_folder(store, monkeypatch, name, folder):
    Pi().turn("one").save()
    monkeypatch.setenv(name, folder)
    assert import_history(store, "pi").added == 1


def test_resume_names_the_session(store, home):
    imported(store, made := Pi().turn("one"))
    assert f"pi --session {made.id}" in run(home, "resume", made.id).stdout


def test_tokens_cost_reasoning_failures_and_files(store):
    made = Pi().say("user", "one").answer({"type": "thinking", "thinking": "hmm"}, "ok")
    s = imported(store, made.call("a", "edit", path="cart.py").call("b", fails=True))
    assert (s.tokens, total(store, "cached_tokens"), s.cost) == (300, 150, pytest.approx(0.03))
    assert (total(store, "tool_calls"), total(store, "tool_errors")) == (2, 1)
    assert store.messages(s.id)[1]["reasoning"] == [{"type": "thinking", "text": "hmm"}]
    assert len(store.sessions(file="/shop/cart.py")) == 1


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ('<skill name="review" location="/s.md">\nLook\n</skill>\n\ncart', "/skill:review cart"),
        ('<file name="/shop/a.py">\npass\n</file>\nWhy?', "Why?"),
        ("<file> is misspelt", "<file> is misspelt"),
    ],
)
def test_the_prompt_is_what_was_typed(store, sent, typed):
    s = imported(store, Pi().add("custom_message", content="a hook's note").turn(sent))
    assert (s.title, s.turns) == (typed, 1)


def test_the_context_is_the_path_to_the_last_entry_and_dead_branches_are_paid_for(store):
    one = (made := Pi().turn("one")).leaf
    left = made.turn("left").leaf
    assert context(store, made.go_to(one).turn("right")) == ["one", "ONE", "right", "RIGHT"]
    assert context(store, made.go_to(left).say("user", "back"))[2:] == ["left", "LEFT", "back"]
    assert context(store, made.go_to(None).turn("anew")) == ["anew", "ANEW"]
    assert total(store, "tokens") == 400


def test_a_compaction_holds_only_on_its_own_branch(store):
    one = (made := Pi().turn("one")).leaf
    kept = made.say("user", "two").leaf
    made.answer("TWO").add("compaction", summary="short", firstKeptEntryId=kept)
    assert context(store, made) == ["short", "two", "TWO"]
    assert context(store, made.go_to(one).say("user", "three")) == ["one", "ONE", "three"]


def test_a_command_that_was_hidden_from_the_model_is_only_in_the_transcript(store):
    made = Pi().turn("one").say("bashExecution", command="false", output="", exitCode=1)
    made.say("bashExecution", command="ls", output="walrus", excludeFromContext=True)
    assert context(store, made) == ["one", "ONE", "! false\n(exit code 1)"]
    assert len(store.search("walrus")) == 1


def test_cancelled_failed_and_retried_turns(store):
    made = Pi().say("user", "one").answer(stopReason="aborted")
    made.say("user", "two").answer(stopReason="error", errorMessage="no")
    made.say("user", "three").answer(stopReason="error").answer("ok")
    statuses = [turn.status for turn in store.turns(imported(store, made).id)]
    assert statuses == ["cancelled", "failed", "completed"]


def test_a_forks_copies_count_once_and_make_no_title(store):
    made = Pi().turn("one").call("c").add("session_info", name="Named")
    fork = imported(store, made, made.fork().turn("forked"))
    assert (store.get(made.id).title, fork.title, fork.tokens) == ("Named", "forked", 100)
    assert fork.forked_from.session_id == store.get(made.id).id
    assert (total(store, "tokens"), total(store, "tool_calls")) == (300, 1)


def test_a_file_that_pi_moves_to_its_newer_format_adds_nothing(store):
    made = Pi().turn("one").turn("two")
    tree = made.lines
    made.lines = tree[:1] + [
        {key: line[key] for key in ("type", "timestamp", "message")} for line in tree[1:]
    ]
    assert context(store, made) == ["one", "ONE", "two", "TWO"]
    made.lines = tree
    assert (imported(store, made).messages, total(store, "tokens")) == (4, 200)


def test_unknown_lines_are_named_and_a_bad_one_costs_only_itself(store):
    made = Pi().turn("one").add("weather").say("oracle").turn("two").turn("three")
    lines = made.save().read_text().splitlines(keepends=True)
    lines[-3] = lines[-3][:30] + "\n"
    made.save().write_text("".join(lines))
    report = import_history(store, "pi", "pi")
    assert (counts(report), report.unknown) == ((1, 0, 0, 1), {"weather": 1, "message/oracle": 1})
    assert contents(store.messages(made.id)) == ["one", "ONE", "two", "three", "THREE"]


def test_a_file_with_no_message_is_no_session_but_its_unknown_lines_are_named(store):
    Pi().add("speech").save()
    report = import_history(store, "pi", "pi")
    assert (report.added, report.unknown) == (0, {"speech": 1})


@pytest.mark.parametrize("seed", range(6))
def test_no_shape_of_a_field_stops_an_import(store, seed):
    checks.save_with_odd_fields(busy(), seed)
    Pi().turn("whole").save()
    import_history(store, "pi", "pi")
    assert "whole" in [s.title for s in store.sessions()]


def test_one_more_line_costs_the_same_in_a_long_session(store, long_logs):
    costs = []
    for turns in (10, 100):
        made = Pi()
        for _ in range(turns):
            made.turn("walrus " * 1000)
        imported(store, made)
        made.say("user", "one more").save()
        costs.append(checks.bytes_to_import(store, "pi"))
    assert costs[1] < 1.2 * costs[0]


@pytest.mark.slow
def test_importing_line_by_line_gives_what_one_import_does(store, either_reading):
    checks.assert_steps_equal_fresh_imports(store, "pi", busy())


@pytest.mark.parametrize(("content", "cost", "lacking"), [([], 0, 0), ("half", None, 1)])
def test_a_refused_call_was_free_and_one_that_broke_off_was_not(store, content, cost, lacking):
    made = Pi().say("user", "one").say("assistant", content, model="m", stopReason="error")
    s = imported(store, made)
    assert (s.status, s.estimated_cost, s.turns_without_usage) == ("failed", cost, lacking)
