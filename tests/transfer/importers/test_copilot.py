"""GitHub Copilot CLI's sessions."""

import pytest

from namzu_store import StorageError
from namzu_store.transfer import import_history
from namzu_store.transfer.recording.sessions import SessionImport
from tests.logs import new_id
from tests.support import contents, run, sample
from tests.transcripts import counts, moment, write
from tests.transfer.importers import checks
from tests.transfer.importers.checks import total


class Copilot:
    """Each model call takes 90 tokens, 50 of them cached, and gives 10."""

    def __init__(self, second=0, *, with_records=True):
        self.id, self.second, self.lines, self.with_records = new_id(), second, [], with_records
        context = {"cwd": "/shop", "branch": "main"}
        self.add("session.start", sessionId=self.id, startTime=moment(second), context=context)

    def add(self, kind, /, agent=None, **data):
        line = {"type": kind, "data": data, "id": new_id(), "timestamp": moment(self.second)}
        self.lines.append(line | ({"agentId": agent} if agent else {}))
        self.second += 1
        return self

    def answer(self, text="ok", agent=None, **more):
        self.add("assistant.turn_start", agent)
        if self.with_records:
            self.add("session.usage_record", agent, usage=usage(1) | {"model": "m", "cost": 1})
        data = {"content": text, "model": "m", "outputTokens": 10} | more
        return self.add("assistant.message", agent, **data)

    def turn(self, prompt):
        return self.add("user.message", content=prompt).answer(prompt.upper())

    def ask(self, id, name="view", agent=None, **arguments):
        request = {"toolCallId": id, "name": name, "arguments": arguments}
        return self.answer("", agent, toolRequests=[request])

    def result(self, id, said="done", agent=None, **more):
        data = {"toolCallId": id, "success": True, "result": {"content": said}} | more
        return self.add("tool.execution_complete", agent, **data)

    def delegate(self, name, caller=None):
        self.ask(f"to-{name}", "task", caller, prompt=f"task of {name}", description=name)
        self.add("subagent.started", name, toolCallId=f"to-{name}")
        return self.add("user.message", name, content=f"task of {name}", source="agent-main")

    def finish(self, name, caller=None, how="completed"):
        self.answer(f"{name} is done", name).add(f"subagent.{how}", name, toolCallId=f"to-{name}")
        return self.result(f"to-{name}", agent=caller)

    def shut_down(self, calls):
        return self.add("session.shutdown", modelMetrics={"m": {"usage": usage(calls)}})

    def fork(self):
        new = Copilot(self.second + 5)
        new.lines += self.lines[1:]
        return new.add("session.info", infoType="fork", message=f"Forked from {self.id}.")

    def save(self, lines=None):
        return write(f"copilot/session-state/{self.id}/events.jsonl", self.lines[:lines])


def usage(calls):
    return {"inputTokens": 90 * calls, "cacheReadTokens": 50 * calls, "outputTokens": 10 * calls}


def imported(store, *made):
    """The session of the last one."""
    for one in made:
        one.save()
    report = import_history(store, "copilot", "copilot")
    assert (report.unreadable, report.unknown) == ([], {})
    return store.get(made[-1].id)


def by_title(store):
    return {s.title: s for s in store.sessions(children=True)}


def busy():
    made = Copilot().turn("one").ask("c", path="/shop/a.py").result("c", success=False)
    made.delegate("a").delegate("b", "a").finish("b", "a").finish("a").shut_down(7)
    fork = made.fork().turn("forked")
    made.add("session.resume").add("user.message", content="two").add("session.error", message="no")
    made.add("user.message", content="three").ask("d").add("abort").turn("four")
    made.add("session.compaction_start").add("session.compaction_complete", summaryContent="short")
    return [made.turn("five"), fork]


def test_the_sample(store, home, tmp_path):
    sample("other-agents/copilot", tmp_path / "HOME/.copilot")
    run(home, "import", "copilot")
    (s,) = store.sessions(children=True, branch="fix-cart", file="cart.py")
    assert (s.title, s.cwd) == ("Why does the cart ignore quantities?", "/home/dev/shop")
    assert (s.turns, s.tool_calls, s.tokens, total(store, "cached_tokens")) == (2, 2, 4000, 2400)


def test_a_variable_moves_the_folder_and_resume_names_the_session(store, home, monkeypatch):
    (made := Copilot().turn("one")).save()
    monkeypatch.setenv("COPILOT_HOME", "copilot")
    assert import_history(store, "copilot").added == 1
    assert f"copilot --resume={made.id}" in run(home, "resume", made.id).stdout


def test_a_turn_has_many_calls_each_counted_once_and_premium_requests_are_no_dollars(store):
    made = Copilot().turn("one").answer().shut_down(2).add("session.resume").turn("two")
    s = imported(store, made.shut_down(3))
    assert (s.turns, s.tokens, s.cost, s.model) == (2, 300, None, "m")
    assert total(store, "cached_tokens") == 150


@pytest.mark.parametrize("sums", [(2, 1, 3), (2, 3, 6), (1, 1, 1), (1, 2, 3), (1, 4, 1)])
def test_sums_of_one_run_and_of_all_runs_are_told_apart(store, sums):
    """Of earlier releases, which record no single calls."""
    is_cumulative = sums in ((2, 3, 6), (1, 2, 3))
    made, calls = Copilot(with_records=False), 0
    for reported in sums:
        for _ in range(reported - calls if is_cumulative else reported):
            made.turn("go")
            calls += 1
        made.shut_down(reported).add("session.resume")
    assert (imported(store, made).tokens, total(store, "cached_tokens")) == (
        100 * calls,
        50 * calls,
    )


def test_the_output_of_an_answer_that_names_no_model_is_not_lost(store):
    made = Copilot(with_records=False).add("user.message", content="one").answer(model=None)
    assert imported(store, made.shut_down(1)).tokens == 100


def test_an_answer_in_several_lines_counts_once(store):
    made = Copilot(with_records=False).add("user.message", content="one")
    made.answer("a", chunkIndex=0, chunkCount=2).answer("b", chunkIndex=1, chunkCount=2)
    assert imported(store, made).tokens == 10
    assert imported(store, made.shut_down(1)).tokens == 100


def test_sub_agents_are_children_with_their_own_messages_and_tokens(store):
    made = Copilot().turn("one").delegate("a").delegate("b", "a").finish("b", "a", how="failed")
    root = imported(store, made.finish("a"))
    a, b = by_title(store)["task of a"], by_title(store)["task of b"]
    assert (a.parent_id, b.parent_id, b.edge.status) == (root.id, a.id, "failed")
    assert (a.edge.tool_call_id, a.edge.description) == ("to-a", "a")
    assert [(s.turns, s.tokens) for s in (root, a, b)] == [(1, 200), (1, 200), (1, 100)]
    assert contents(store.messages(b.id)) == ["task of b", "b is done"]


def test_an_earlier_release_marks_a_sub_agent_by_its_tool_call(store):
    made = Copilot(with_records=False).turn("one").ask("t", "task", prompt="look")
    made.add("subagent.started", toolCallId="t").answer("seen", parentToolCallId="t")
    imported(store, made.add("subagent.completed", toolCallId="t").result("t").shut_down(3))
    assert contents(store.messages(by_title(store)["look"].id)) == ["look", "seen"]
    assert total(store, "tokens") == 300


def test_an_import_that_stops_before_a_sub_agent_does_not_pass_it(
    store, either_reading, monkeypatch
):
    imported(store, made := Copilot().turn("one"))
    made.delegate("a").finish("a").save()

    def fail(_):
        raise StorageError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(SessionImport, "_create", fail)
        import_history(store, "copilot", "copilot")
    imported(store, made)
    assert by_title(store).keys() == {"one", "task of a"}


def test_a_deleted_sub_agent_comes_back_only_when_asked(store, either_reading):
    imported(store, made := Copilot().turn("one").delegate("a").finish("a"))
    store.delete(by_title(store)["task of a"].id, subtree=True)
    imported(store, made.turn("two"))
    imported(store, made.turn("three"))
    assert by_title(store).keys() == {"one"}
    assert import_history(store, "copilot", "copilot", restore_deleted=True).added == 1


@pytest.mark.parametrize(
    ("result", "fails"),
    [
        ({"success": False, "result": None, "error": {"message": "no such file"}}, True),
        ({"shellExecution": {"exitCode": 2}}, True),
        ({"said": "<exited with exit code 1>", "shellExecution": {"exitCode": 0}}, False),
        ({"said": "no\n<exited with exit code 1>"}, True),
        ({"said": "<shellId: 3 completed with exit code 127>"}, True),
        ({"said": "<exited with exit code 0>"}, False),
    ],
)
def test_a_result_tells_of_a_failure(store, result, fails):
    imported(store, Copilot().turn("one").ask("c", "bash").result("c", **result))
    assert (total(store, "tool_calls"), total(store, "tool_errors")) == (1, fails)


def test_reasoning_is_kept_once_wherever_it_stands(store):
    made = Copilot().turn("one").add("assistant.reasoning", content="before").answer()
    made.answer(reasoningText="inside").add("assistant.reasoning", content="inside").answer()
    answers = store.messages(imported(store, made).id)[1:]
    thoughts = [[block["text"] for block in m.get("reasoning", [])] for m in answers]
    assert thoughts == [[], ["before"], ["inside"], []]


def test_only_what_the_person_sent_is_a_prompt(store):
    made = Copilot().add("user.message", content="skill text", source="skill-review").turn("one")
    made.add("user.message", content="go on", isAutopilotContinuation=True).answer()
    s = imported(store, made.add("user.message", content="also this", delivery="steering"))
    assert (s.title, s.turns, s.messages) == ("one", 2, 6)


def test_cancelled_failed_and_retried_turns(store):
    made = Copilot().add("user.message", content="one").ask("c").add("abort")
    made.add("user.message", content="two").add("session.error", message="no")
    made.add("user.message", content="three").add("session.error", message="busy").answer()
    statuses = [turn.status for turn in store.turns(imported(store, made).id)]
    assert statuses == ["cancelled", "failed", "completed"]


def test_the_branch_the_files_and_the_name(store):
    made = Copilot().turn("one").add("session.context_changed", branch="fix")
    made.ask("c", "edit", path="/shop/cart.py").result("c")
    assert imported(store, made).title == "one"
    made.save().with_name("workspace.yaml").write_text("name: 'Cart: totals'\nuser_named: true\n")
    import_history(store, "copilot", "copilot")
    assert [s.title for s in store.sessions(branch="fix", file="cart.py")] == ["Cart: totals"]


def test_a_compaction_keeps_what_came_while_it_ran_and_is_paid_for(store):
    made = Copilot().turn("one").add("session.compaction_start").turn("two")
    made.add("session.compaction_complete", summaryContent="short", compactionTokensUsed=usage(5))
    s = imported(store, made)
    assert (contents(store.messages(s.id)), s.tokens) == (["short", "two", "TWO"], 700)


def test_what_a_rewind_cut_off_the_file_leaves_the_context(store, either_reading):
    kept = len((made := Copilot().turn("one")).lines)
    imported(store, made.turn("dead"))
    del made.lines[kept:]
    s = imported(store, made.turn("two"))
    assert (contents(store.messages(s.id)), s.tokens) == (["one", "ONE", "two", "TWO"], 300)


def test_a_forks_copies_count_once_and_make_no_title(store):
    made = Copilot().turn("one").delegate("a").finish("a")
    fork = imported(store, made, made.fork().turn("forked"))
    assert (fork.title, fork.tokens) == ("forked", 100)
    assert fork.forked_from.session_id == store.get(made.id).id
    assert (total(store, "tokens"), total(store, "tool_calls")) == (400, 1)
    assert contents(store.messages(fork.id))[0] == "one"


@pytest.mark.parametrize("of_a_fork", [False, True])
def test_a_fork_that_is_caught_before_its_notice_counts_once(store, of_a_fork):
    made = [Copilot().turn("one").delegate("a").finish("a")]
    made += [made[0].fork().turn("two")] * of_a_fork
    original, fork = imported(store, *made), made[-1].fork()
    before = total(store, "tokens")
    fork.save(lines=-1)
    (problem,) = import_history(store, "copilot", "copilot").unreadable
    assert "not yet written whole" in str(problem)
    assert imported(store, fork.turn("forked")).forked_from.session_id == original.id
    assert total(store, "tokens") == before + 100


def test_unknown_lines_are_named_and_a_bad_one_costs_only_itself(store):
    path = Copilot().turn("one").add("weather.rain").add("weather.rain").turn("two").save()
    first, rest = path.read_bytes().split(b"\n", 1)
    path.write_bytes(first + b'\n{"type": "user.mess\n' + rest)
    report = import_history(store, "copilot", "copilot")
    assert (counts(report), report.unknown) == ((1, 0, 0, 1), {"weather.rain": 2})
    assert (total(store, "turns"), total(store, "tokens")) == (2, 200)


def test_a_file_with_no_message_is_no_session_but_its_unknown_lines_are_named(store):
    Copilot().add("speech").save()
    report = import_history(store, "copilot", "copilot")
    assert (report.added, report.unknown) == (0, {"speech": 1})


@pytest.mark.parametrize("seed", range(6))
def test_no_shape_of_a_field_stops_an_import(store, seed):
    checks.save_with_odd_fields(busy(), seed)
    Copilot().turn("whole").save()
    import_history(store, "copilot", "copilot")
    assert "whole" in by_title(store)


def test_one_more_line_costs_the_same_in_a_long_session(store, long_logs):
    costs = []
    for turns in (10, 100):
        made = Copilot()
        for _ in range(turns):
            made.turn("walrus " * 1000)
        imported(store, made)
        made.add("user.message", content="one more").save()
        costs.append(checks.bytes_to_import(store, "copilot"))
    assert costs[1] < 1.2 * costs[0]


@pytest.mark.slow
def test_importing_line_by_line_gives_what_one_import_does(store, either_reading):
    made, fork = busy()
    checks.assert_steps_equal_fresh_imports(store, "copilot", [made])
    written_at_once = [line["type"] for line in fork.lines].index("session.info") + 1
    checks.assert_steps_equal_fresh_imports(store, "copilot", [fork], written_at_once)
