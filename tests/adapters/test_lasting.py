"""Conversations that are long, that the first release stored, or that come from another home."""

import asyncio
import shutil

import pytest
from langgraph.checkpoint.base import empty_checkpoint

import namzu_store
from namzu_store import RefusedError, transfer
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession
from tests.adapters.test_graph_sessions import THREAD, chain, says
from tests.adapters.test_openai_agents import said
from tests.support import ROOT, contents
from tests.transcripts import Claude
from tests.work import Meter


def openai_turns(store):
    session = NamzuSession("c1", store)
    while True:
        asyncio.run(session.get_items(4))
        yield asyncio.run(session.add_items(said("hello", "hi")))


def graph_turns(store):
    graph = chain(chain(says("hi")), saver=NamzuSaver(store))
    while True:
        yield graph.invoke({"messages": ["hello"]}, THREAD, durability="sync")


def claude_turns(store, left_out=""):
    t, sessions = Claude(), NamzuSessionStore(store)
    while True:
        lines = [
            {k: v for k, v in line.items() if k != left_out} for line in t.turn("a").lines[-5:]
        ]
        yield asyncio.run(sessions.append({"project_key": "p", "session_id": t.id}, lines))


@pytest.mark.slow
@pytest.mark.parametrize(
    "turns", [openai_turns, graph_turns, claude_turns, lambda s: claude_turns(s, "timestamp")]
)
def test_a_turn_reads_no_more_of_a_longer_conversation(home, turns):
    with namzu_store.open(home, durability="process") as store:
        steps, read = turns(store), []
        for count in (15, 100):
            for _ in range(count):
                next(steps)
            with Meter().counting() as work:
                next(steps)
            read.append(work["bytes read"] / store.files(store.sessions()[0].id).log.stat().st_size)
    assert read[1] < read[0] / 3


def test_what_the_first_release_stored_is_guarded_and_goes_on(tmp_path):
    kept = shutil.copytree(ROOT / "tests/compatibility/1/home", tmp_path / "kept")
    with namzu_store.open(kept) as store:
        session_id = store.refs("openai-agents")["s"]
        with store.resume(session_id) as writer, pytest.raises(RefusedError, match="redact"):
            writer.compact("in short")
        fork = NamzuSession(store.replay.fork(session_id), store)
        assert contents(asyncio.run(fork.get_items())) == ["hi"]
        session = NamzuSession("s", store)
        asyncio.run(session.pop_item())
        asyncio.run(session.add_items(said("hello")))
        assert contents(store.messages(session_id)) == ["hello"]
        saver = NamzuSaver(store)
        parent = saver.get_tuple({"configurable": {"thread_id": "t"}}).config
        saver.put(parent, empty_checkpoint() | {"channel_values": {"messages": ["hello"]}}, {}, {})
        assert contents(store.messages(store.refs("langgraph")["t"])) == ["hello"]


def test_a_fork_that_came_in_a_bundle_is_found_by_its_id(store, tmp_path):
    asyncio.run(NamzuSession("c1", store).add_items(said("hello")))
    fork_id = store.replay.fork("c1")
    transfer.export_bundle(store, [fork_id], tmp_path / "fork.tar.gz")
    with namzu_store.open(tmp_path / "other") as other:
        asyncio.run(NamzuSession("own", other).add_items(said("mine")))
        other.sync()
        transfer.import_history(other, "bundle", tmp_path / "fork.tar.gz")
        assert contents(asyncio.run(NamzuSession(fork_id, other).get_items())) == ["hello"]
