"""What `ls`, `show` and `stats` say of real graphs, against what their models were asked."""

import asyncio
import json
import operator
import random
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

from namzu_store import ExternalRef
from namzu_store.adapters.langgraph import NamzuSaver
from tests.support import contents, on_disk, shown

THREAD = {"configurable": {"thread_id": "c1"}}


def answer(text, model="m", **more):
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return AIMessage(text, usage_metadata=usage, response_metadata={"model_name": model}, **more)


def says(text, model="m"):
    return lambda state: {"messages": [answer(text, model)]}


def chain(*nodes, state=MessagesState, saver=None):
    named = [(f"n{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(state).add_sequence(named).add_edge(START, "n0").compile(saver)


def agent(model, *tools):
    """Calls each tool, and then answers."""

    def think(state):
        if state["messages"][-1].type == "tool":
            return {"messages": [answer(f"{model} is done", model)]}
        calls = [{"id": f"{model}-{one.name}", "name": one.name, "args": {}} for one in tools]
        blocks = [
            {"type": "tool_use", "id": c["id"], "name": c["name"], "input": {}} for c in calls
        ]
        return {"messages": [answer(blocks, model, tool_calls=calls)]}

    graph = StateGraph(MessagesState).add_node(think)
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=ConnectionError))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
    return graph.add_edge("tools", "think")


@tool
def refund():
    """Needs approval."""
    return f"approved by {interrupt({'action': 'refund'})}"


@tool
def lookup():
    """Fails."""
    raise ConnectionError("down")


def by_model(store):
    return {row.key: row.tokens for row in store.stats("model") if row.tokens}


def agrees(store, graph, config=THREAD):
    state = graph.get_state(config).values["messages"]
    wanted = [message.text for message in state]
    name = config["configurable"]["thread_id"]
    return [text or "" for text in contents(store.messages(name))] == wanted


@pytest.fixture(params=["sync", "async", "streamed", "exit"])
def run(request):
    async def stream(graph, given):
        async for _ in graph.astream(given, THREAD, stream_mode="messages", subgraphs=True):
            pass

    def call(graph, given):
        if request.param == "streamed":
            return asyncio.run(stream(graph, given))
        return graph.invoke(given, THREAD, durability=request.param)

    return call


@pytest.mark.parametrize("is_subgraph", [False, True])
def test_an_agent_waits_for_approval_and_one_of_its_tools_fails(store, run, is_subgraph):
    saver, inner = NamzuSaver(store), agent("a", refund, lookup)
    graph = chain(inner.compile(), saver=saver) if is_subgraph else inner.compile(saver)
    run(graph, {"messages": ["Refund it."]})
    (decision,) = store.replay.pending_decisions()
    assert (decision.request["question"], store.get("c1").status) == (
        {"action": "refund"},
        "awaiting_hitl",
    )
    assert [kind for kind, _ in shown(store, "c1")].count("tool_call") == 2
    run(graph, Command(resume="ops"))
    (session,) = store.sessions(children=True)
    assert (session.status, session.turns, session.tool_calls, session.tokens) == (
        "idle",
        1,
        2,
        240,
    )
    assert store.stats()[0].tool_errors == 1 and agrees(store, graph)


@pytest.mark.parametrize("run", ["sync", "async", "streamed"], indirect=True)
def test_a_subgraph_with_its_own_messages_is_a_child(store, run):
    helper = agent("helper", refund).compile()

    def delegate(state):
        return {"messages": helper.invoke({"messages": ["A task."]})["messages"][-1:]}

    graph = chain(says("plan", "boss"), delegate, says("done", "boss"), saver=NamzuSaver(store))
    run(graph, {"messages": ["Go."]})
    assert by_model(store) == {"boss": 120, "helper": 120}
    run(graph, Command(resume="ops"))
    assert by_model(store) == {"boss": 240, "helper": 240} and agrees(store, graph)
    (child,) = store.children("c1")
    assert contents(store.messages(child.id)) == [
        "A task.",
        [],
        "approved by ops",
        "helper is done",
    ]
    assert (child.turns, child.edge.description, store.get("c1").turns) == (1, "n1", 1)
    NamzuSaver(store).delete_thread("c1")
    assert store.sessions(children=True) == []


def test_what_a_child_hands_up_counts_once(store):
    helper = agent("helper", lookup).compile()

    def delegate(state):
        return {"messages": helper.invoke({"messages": ["A task."]})["messages"][1:]}

    graph = chain(delegate, says("done"), saver=NamzuSaver(store))
    graph.invoke({"messages": ["Go."]}, THREAD)
    totals = [(row.turns, row.tool_calls, row.tool_errors, row.tokens) for row in store.stats()]
    assert totals == [(2, 1, 1, 360)] and agrees(store, graph)


def test_subgraphs_nest_run_in_parallel_and_keep_messages_from_their_parent(store):
    class Private(MessagesState):
        notes: list

    def last_only(graph, given=None):
        return lambda state: {"messages": graph.invoke(given or state)["messages"][-1:]}

    deepest = chain(says("deep 1", "deep"), says("deep 2", "deep"))
    middle = chain(chain(says("shared", "middle")), last_only(deepest, {"messages": ["Dig."]}))
    builder = StateGraph(MessagesState)
    builder.add_node("work", lambda state: middle.invoke(state) and {})
    builder.add_node("expert", last_only(chain(says("hm", "expert"), says("so", "expert"))))
    builder.add_node(
        "noter", chain(lambda state: {"notes": [answer("aside", "noter")]}, state=Private)
    )
    builder.add_conditional_edges(START, lambda _: [Send("work", {"messages": [n]}) for n in "ab"])
    builder.add_edge("work", "expert").add_edge("expert", "noter").add_edge("noter", END)
    graph = builder.compile(NamzuSaver(store))
    graph.invoke({"messages": ["Go."]}, THREAD)
    assert by_model(store) == {"deep": 480, "middle": 240, "expert": 240, "noter": 120}
    tree = sorted((node.session.depth, node.session.title) for node in store.tree("c1"))
    assert tree == [
        (0, "Go."),
        (1, "Go."),
        (1, "Go."),
        (1, "a"),
        (1, "b"),
        (2, "Dig."),
        (2, "Dig."),
    ]
    assert agrees(store, graph)


def test_an_error_shows_until_a_retry_succeeds(store, run):
    attempts = iter([TimeoutError("slow"), None])

    def flaky(state):
        if error := next(attempts):
            raise error

    graph = chain(says("one"), flaky, saver=NamzuSaver(store))
    with pytest.raises(TimeoutError):
        run(graph, {"messages": ["Go."]})
    assert store.get("c1").status == "failed" and "slow" in shown(store, "c1")[-1][1]
    run(graph, None)
    assert (store.get("c1").status, store.get("c1").tokens) == ("idle", 120)


def test_a_graph_with_no_messages_shows_how_its_last_run_ended(store):
    class State(TypedDict):
        number: int

    def divide(state):
        return {"number": 6 // state["number"] if state["number"] >= 0 else interrupt("sure?")}

    graph = chain(divide, state=State, saver=NamzuSaver(store))
    for number, status in [(0, "failed"), (1, "idle"), (-1, "awaiting_hitl"), (1, "idle")]:
        with suppress(ZeroDivisionError):
            graph.invoke({"number": number}, THREAD)
        assert store.get("c1").status == status


def test_a_second_question_replaces_the_first_and_a_new_prompt_cancels_it(store):
    def ask(state):
        if state["messages"][-1].content == "Go.":
            interrupt("first?"), interrupt("second?")

    graph = chain(ask, saver=NamzuSaver(store))
    for given, asked in [
        ({"messages": ["Go."]}, ["first?"]),
        (Command(resume=1), ["second?"]),
        ({"messages": ["No."]}, []),
    ]:
        graph.invoke(given, THREAD)
        assert [d.request["question"] for d in store.replay.pending_decisions()] == asked
    assert [turn.status for turn in store.turns("c1")] == ["cancelled", "completed"]


def test_parallel_subgraphs_each_wait_for_their_own_answer(store, run):
    builder = StateGraph(MessagesState)
    for name in "ab":
        builder.add_node(name, agent(name, refund).compile()).add_edge(START, name)
    graph = builder.compile(NamzuSaver(store))
    run(graph, {"messages": ["Go."]})
    asked = {decision.request["interruptId"] for decision in store.replay.pending_decisions()}
    assert asked == {one.id for one in graph.get_state(THREAD).interrupts} and len(asked) == 2
    run(graph, Command(resume=dict.fromkeys(asked, "ops")))
    assert (store.get("c1").status, by_model(store)) == ("idle", {"a": 240, "b": 240})
    assert agrees(store, graph) and store.stats()[0].tool_calls == 2


def test_an_interrupt_that_is_stored_before_its_checkpoint_still_shows(store):
    saver, checkpoint = NamzuSaver(store), empty_checkpoint()
    there = {"configurable": {"thread_id": "c1", "checkpoint_id": checkpoint["id"]}}
    saver.put_writes(there, [("__interrupt__", "sure?")], "task")
    saver.put(THREAD, checkpoint | {"channel_values": {"messages": ["Go."]}}, {}, {})
    assert store.get("c1").status == "awaiting_hitl"


def test_history_that_is_given_copied_or_forked_is_not_paid_again(store):
    saver = NamzuSaver(store)
    graph = chain(says("new"), saver=saver)
    graph.update_state(THREAD, {"messages": ["old", answer("paid")]})
    graph.invoke({"messages": ["older", answer("paid too"), "Go."]}, THREAD)
    assert [(row.turns, row.tokens) for row in store.stats()] == [(1, 120)]
    saver.copy_thread("c1", "copy")
    with store.resume(store.replay.fork("c1")) as fork:
        fork.add_ref(ExternalRef("langgraph", "fork"))
    for name in ("copy", "fork"):
        config = {"configurable": {"thread_id": name}}
        assert len(graph.invoke({"messages": ["On."]}, config)["messages"]) == 8
        assert agrees(store, graph, config)
    assert [(row.turns, row.tokens) for row in store.stats()] == [(3, 360)]


@pytest.mark.parametrize("seed", range(3))
def test_edits_removals_summaries_and_time_travel_show(store, seed):
    rng, calls = random.Random(seed), []

    def reply(state):
        calls.append(1)
        return {"messages": [answer(f"answer {len(calls)}")]}

    graph = chain(reply, saver=NamzuSaver(store))
    for number in range(16):
        now = graph.get_state(THREAD).values.get("messages", [])
        step = rng.choice("aaertts") if len(now) > 2 else "a"
        if step == "a":
            graph.invoke({"messages": [f"prompt {number}"]}, THREAD)
        elif step == "t":
            earlier = [s for s in graph.get_state_history(THREAD) if s.next == ("n0",)]
            graph.invoke(None, rng.choice(earlier).config)
        else:
            update = {
                "e": [HumanMessage(f"edit {number}", id=rng.choice(now).id)],
                "r": [RemoveMessage(message.id) for message in rng.sample(now, 2)],
                "s": [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("in short"), *now[-2:]],
            }[step]
            graph.update_state(THREAD, {"messages": update})
        assert agrees(store, graph)
    assert store.get("c1").tokens == 120 * len(calls)


def test_an_edit_shows_though_the_same_step_trims_the_list(store):
    graph = chain(says("answer"), saver=NamzuSaver(store))
    for number in range(3):
        first, *_, last = graph.invoke({"messages": [f"prompt {number}"]}, THREAD)["messages"]
        edit = AIMessage(f"edit {number}", id=last.id)
        graph.update_state(THREAD, {"messages": [RemoveMessage(first.id), edit]})
        assert agrees(store, graph) and store.messages("c1")[-1]["content"] == edit.content


@pytest.mark.parametrize(("old", "new"), [(1, True), (False, 0)])
def test_an_edit_shows_though_python_takes_the_values_for_equal(store, old, new):
    def call(force):
        return AIMessage("", id="a", tool_calls=[{"name": "rm", "args": {"f": force}, "id": "c"}])

    graph = chain(lambda state: {"messages": [call(old)]}, saver=NamzuSaver(store))
    graph.invoke({"messages": ["clean up"]}, THREAD)
    graph.update_state(THREAD, {"messages": [call(new)]})
    (shown_call,) = store.messages("c1")[-1]["toolCalls"]
    assert json.loads(shown_call["function"]["arguments"])["f"] is new


def test_messages_with_no_ids_in_a_channel_of_another_name(store):
    class State(TypedDict):
        chat: Annotated[list, operator.add]

    graph = chain(lambda state: {"chat": [answer("same")]}, state=State, saver=NamzuSaver(store))
    for _ in range(2):
        graph.invoke({"chat": [HumanMessage("same")]}, THREAD)
    assert (contents(store.messages("c1")), store.get("c1").tokens) == (["same"] * 4, 240)


def test_an_encrypted_thread_shows_its_status_and_nothing_else(store, home):
    class Reversing:
        def encrypt(self, plain):
            return "reversed", plain[::-1]

        def decrypt(self, name, secret):
            return secret[::-1]

    saver = NamzuSaver(store, serde=EncryptedSerializer(Reversing()))
    graph = chain(chain(says("zebrafish"), lambda state: interrupt("zebrafish?")), saver=saver)
    graph.invoke({"messages": ["zebrafish"]}, THREAD)
    assert store.get("c1").status == "awaiting_hitl" and on_disk(home, "zebrafish") == []


def test_a_cold_thread_stays_out_of_a_listing_and_comes_back_for_its_user(store, tmp_path):
    saver = NamzuSaver(store)
    graph = chain(says("hi"), saver=saver)
    graph.invoke({"messages": ["Go."]}, THREAD)
    store.archive.put("c1", tmp_path / "cold")
    assert list(saver.list(None)) == [] and store.get("c1").status == "archived"
    assert len(graph.invoke({"messages": ["Back."]}, THREAD)["messages"]) == 4
    assert len(list(saver.list(None, limit=-1))) == 6


@pytest.mark.parametrize("edit", ["call", "note"])
def test_a_thread_still_waits_after_an_update_and_so_does_its_copy(store, edit):
    saver = NamzuSaver(store)
    graph = agent("a", refund).compile(saver)
    call = graph.invoke({"messages": ["Refund it."]}, THREAD)["messages"][-1]
    changed = call.model_copy(update={"content": "Checked."} if edit == "call" else {})
    graph.update_state(THREAD, {"messages": [changed]})
    saver.copy_thread("c1", "copy")
    assert graph.get_state(THREAD).next == ("tools",)
    assert {(s.status, s.title) for s in store.sessions()} == {("awaiting_hitl", "Refund it.")}
    for name in ("c1", "copy"):
        config = {"configurable": {"thread_id": name}}
        graph.invoke(Command(resume="ops"), config)
        assert store.get(name).status == "idle" and agrees(store, graph, config)
    assert by_model(store) == {"a": 360} and store.replay.pending_decisions() == []


def test_an_update_that_leaves_nothing_to_run_ends_the_wait(store):
    graph = chain(lambda state: interrupt("sure?"), saver=NamzuSaver(store))
    graph.invoke({"messages": ["Go."]}, THREAD)
    graph.update_state(THREAD, {"messages": [AIMessage("By hand.")]}, as_node="n0")
    assert (graph.get_state(THREAD).next, store.get("c1").status) == ((), "idle")


@pytest.mark.parametrize("has_ids", [False, True])
def test_history_that_a_subgraph_hands_back_to_an_appending_reducer_counts_once(store, has_ids):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    calls = []

    def reply(state):
        calls.append(name := f"answer {len(calls)}")
        return {"messages": [answer(name, id=name if has_ids else None)]}

    graph = chain(chain(reply, state=State), reply, state=State, saver=NamzuSaver(store))
    for number in range(3):
        graph.invoke({"messages": [HumanMessage(f"prompt {number}")]}, THREAD)
    assert [(row.turns, row.tokens) for row in store.stats()] == [(3, 720)]
    assert agrees(store, graph)


def test_an_entrypoint_counts_its_answers_and_only_grows(store):
    @task
    def think(messages):
        return answer(f"answer {len(messages)}")

    @entrypoint(checkpointer=NamzuSaver(store))
    def chat(messages, *, previous):
        messages = add_messages(previous or [], messages)
        return add_messages(messages, think(messages).result())

    for prompt in ("One.", "Two."):
        chat.invoke([HumanMessage(prompt)], THREAD)
    session = store.get("c1")
    assert (session.title, session.turns, session.tokens) == ("One.", 2, 240)
    assert [text for _, text in shown(store, "c1")] == ["One.", "answer 1", "Two.", "answer 3"]


@pytest.mark.parametrize("is_subgraph", [False, True])
def test_an_answer_that_takes_the_id_of_another_is_a_call_and_an_edit_is_none(store, is_subgraph):
    def draft(number):
        reply = answer(f"draft {number}", id="a")
        reply.response_metadata["id"] = f"response-{number}"
        return lambda state: {"messages": [reply]}

    def polish(state):
        return {"messages": [state["messages"][-1].model_copy(update={"content": "polished"})]}

    nodes = [draft(1), draft(2), polish]
    graph = chain(*([chain(*nodes)] if is_subgraph else nodes), saver=NamzuSaver(store))
    graph.invoke({"messages": ["Go."]}, THREAD)
    assert by_model(store) == {"m": 240} and agrees(store, graph)


@pytest.mark.parametrize("halt", ["awaiting_hitl", "failed"])
@pytest.mark.parametrize("is_first", [False, True])
def test_an_answer_counts_while_the_node_beside_it_waits_or_has_failed(store, halt, is_first):
    errors = [TimeoutError("slow")]

    def stop(state):
        if halt == "awaiting_hitl":
            interrupt("sure?")
        elif errors:
            raise errors.pop()

    builder = StateGraph(MessagesState)
    builder.add_node("a" if is_first else "z", stop).add_node("reply", says("hi"))
    for name in builder.nodes:
        builder.add_edge(START, name)
    graph, config = builder.compile(NamzuSaver(store)), THREAD | {"max_concurrency": 1}
    with suppress(TimeoutError):
        graph.invoke({"messages": ["Go."]}, config)
    answers = len(graph.get_state(THREAD).values["messages"]) - 1
    assert (store.get("c1").status, store.get("c1").tokens) == (halt, 120 * answers)
    graph.invoke(None if halt == "failed" else Command(resume="yes"), config)
    assert (store.get("c1").status, store.get("c1").tokens) == ("idle", 120)
    assert agrees(store, graph)


def test_an_answer_that_comes_with_a_command_is_history(store):
    graph = chain(lambda state: interrupt("sure?") and None, says("ok"), saver=NamzuSaver(store))
    graph.invoke({"messages": ["Go."]}, THREAD)
    graph.invoke(Command(resume="yes", update={"messages": [answer("paid")]}), THREAD)
    assert store.get("c1").tokens == 120 and agrees(store, graph)


def test_subgraphs_that_one_node_calls_in_turn_are_siblings(store):
    helper = chain(says("done", "helper"))

    def delegate(state):
        for name in "abc":
            helper.invoke({"messages": [name]})

    chain(delegate, saver=NamzuSaver(store)).invoke({"messages": ["Go."]}, THREAD)
    children = store.children("c1")
    assert sorted((c.title, c.edge.description) for c in children) == [(n, "n0") for n in "abc"]
    assert by_model(store) == {"helper": 360}


def test_a_fork_of_a_waiting_thread_waits_and_takes_its_own_answer(store):
    graph = agent("a", refund).compile(NamzuSaver(store))
    graph.invoke({"messages": ["Refund it."]}, THREAD)
    config = {"configurable": {"thread_id": (fork_id := store.replay.fork("c1"))}}
    assert graph.get_state(config).interrupts and store.get(fork_id).status == "awaiting_hitl"
    graph.invoke(Command(resume="ops"), config)
    assert [store.get(name).status for name in ("c1", fork_id)] == ["awaiting_hitl", "idle"]
    assert agrees(store, graph, config)
