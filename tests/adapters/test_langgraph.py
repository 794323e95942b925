import asyncio
import operator
import os
import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.dialects import deltas
from tests.support import contents, on_disk, output, python

THREAD = {"configurable": {"thread_id": "t"}}


def test_the_conformance_suite_with_every_optional_capability(store):
    @checkpointer_test(name="NamzuSaver")
    async def saver():
        yield NamzuSaver(store.for_tenant("t"))

    results = asyncio.run(validate(saver)).results
    assert len(results) == 8
    assert {name: r.failures for name, r in results.items() if not (r.detected and r.passed)} == {}


def refund_graph(saver):
    def approve(state):
        return {"messages": [AIMessage(f"approved by {interrupt('who?')}")]}

    def pay(state):
        if os.environ.get("DIE"):
            os.kill(os.getpid(), 9)
        usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        return {"messages": [AIMessage("paid zebrafish", usage_metadata=usage)]}

    inner = StateGraph(MessagesState).add_node(approve).add_edge(START, "approve").compile()
    return (
        StateGraph(MessagesState)
        .add_sequence([("inner", inner), pay])
        .add_edge(START, "inner")
        .compile(saver)
    )


@pytest.mark.slow
def test_a_graph_is_interrupted_killed_and_resumed_in_other_processes(store, home):
    start = "from langgraph.types import Command\n"
    start += (
        "from tests.adapters.test_langgraph import *\ngraph = refund_graph(NamzuSaver(store))\n"
    )
    assert (
        output(
            python(
                start
                + "print(graph.invoke({'messages': ['refund']}, THREAD)['__interrupt__'][0].value)",
                home,
            )
        )
        == "who?"
    )
    killed = python(
        start + "graph.invoke(Command(resume='ops'), THREAD, durability='sync')",
        home,
        env=os.environ | {"DIE": "1"},
    )
    assert killed.communicate() and killed.returncode == -9
    saver = NamzuSaver(store)
    state = asyncio.run(refund_graph(saver).ainvoke(None, THREAD))
    expected = ["refund", "approved by ops", "paid zebrafish"]
    (session,) = store.sessions()
    assert (
        [m.content for m in state["messages"]] == contents(store.messages(session.id)) == expected
    )
    assert (session.turns, session.tokens) == (1, 10)
    saver.delete_thread("t")
    assert on_disk(home, "zebrafish") == []


def echo_graph(saver, window=None):
    def echo(state):
        old = state["messages"][:-window] if window else []
        return {
            "messages": [
                *(RemoveMessage(m.id) for m in old),
                AIMessage(f"{len(state['messages'])} " * 60),
            ]
        }

    return StateGraph(MessagesState).add_node(echo).add_edge(START, "echo").compile(saver)


def test_history_and_time_travel_are_those_of_the_in_memory_saver(store):
    def history(make_saver):
        for number in range(25):
            echo_graph(make_saver(), window=20).invoke({"messages": [str(number)]}, THREAD)
        graph = echo_graph(make_saver())
        graph.invoke({"messages": ["branch"]}, list(graph.get_state_history(THREAD))[30].config)
        return [
            ([m.content for m in s.values["messages"]], s.next)
            for s in graph.get_state_history(THREAD)
        ]

    theirs = InMemorySaver()
    assert history(lambda: NamzuSaver(store)) == history(lambda: theirs)


@pytest.mark.slow
def test_a_threads_size_grows_linearly_with_its_messages(store):
    graph, sizes = echo_graph(NamzuSaver(store)), []
    for _ in range(4):
        for _ in range(30):
            graph.invoke({"messages": ["hello " * 50]}, THREAD)
        sizes.append(store.files(store.sessions()[0].id).log.stat().st_size)
    # Totals, not steps: the order of LangGraph's threads decides which step holds a whole copy.
    assert sizes[3] < 1.3 * 4 * sizes[0]


def test_the_latest_is_the_highest_id_and_early_writes_are_found(store):
    saver, config = NamzuSaver(store), {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    older, newer = empty_checkpoint(), empty_checkpoint()
    saver.put_writes(
        {"configurable": {"thread_id": "t", "checkpoint_id": newer["id"]}}, [("c", 1)], "task"
    )
    for checkpoint in (older, newer, older):
        saver.put(config, checkpoint, {}, {})
    latest = NamzuSaver(store).get_tuple(config)
    assert (latest.checkpoint["id"], latest.pending_writes) == (newer["id"], [("task", "c", 1)])


def test_pruning_keeps_what_a_delta_channel_is_rebuilt_from(store):
    class State(TypedDict):
        items: Annotated[
            list, DeltaChannel(lambda state, writes: [*state, *(x for w in writes for x in w)])
        ]
        count: Annotated[int, operator.add]

    saver = NamzuSaver(store)
    graph = (
        StateGraph(State)
        .add_node("n", lambda state: {"count": 1})
        .add_edge(START, "n")
        .compile(saver)
    )
    for number in range(4):
        graph.invoke({"items": [number]}, THREAD)
    saver.prune(["t"])
    assert graph.get_state(THREAD).values == {"items": [0, 1, 2, 3], "count": 4}


def test_a_delta_gives_back_the_new_bytes():
    rng = random.Random(1)
    for _ in range(500):
        old = rng.choice([rng.randbytes(rng.randrange(3000)), b"ab" * 900])
        cuts = [sorted(rng.choices(range(len(old) + 1), k=2)) for _ in range(rng.randrange(4))]
        new = b"".join(rng.choice([old[a:b], old, rng.randbytes(9)]) for a, b in cuts)
        deltas.apply(value := bytearray(old), deltas.encode(old, new))
        assert value == new
