"""Each framework still loads a conversation that was redacted, and gets nothing of the text."""

import asyncio
import base64
import random
import re
from contextlib import suppress

import pytest
from claude_agent_sdk import list_sessions_from_store, project_key_for_directory
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Command, interrupt
from pydantic_ai.messages import BinaryContent

from namzu_store import NotErasedError
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession
from namzu_store.format.erasable import why_not
from tests.adapters.test_graph_sessions import chain, says
from tests.adapters.test_langgraph import THREAD, echo_graph
from tests.adapters.test_pydantic_ai import Shop
from tests.keys import GITHUB
from tests.support import on_disk
from tests.transcripts import Claude

KEY = "zq7Wx9kLmP2vRt5yBn8cHd3f"
MARK = "[redacted]".ljust(len(KEY), "*")


def test_openai_agents(store, home):
    session = NamzuSession("chat", store)

    def items(text):
        call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": f'["{text}"]'}
        return [{"role": "user", "content": f"use {text}"}, call]

    asyncio.run(session.add_items(items(KEY)))
    store.redact(KEY)
    assert asyncio.run(session.get_items()) == items("[redacted]") and on_disk(home, KEY) == []
    assert asyncio.run(session.pop_item()) == items("[redacted]")[1]


def test_the_claude_agent_sdk_and_the_summary_that_it_cuts_short(store, home):
    made, adapter = Claude().turn("w" * 188 + KEY), NamzuSessionStore(store)
    key = {"project_key": project_key_for_directory("/shop"), "session_id": made.id}
    asyncio.run(adapter.append(key, made.lines))
    store.redact(KEY)
    assert repr(asyncio.run(adapter.load(key))) == repr(made.lines).replace(KEY, "[redacted]")
    assert len(asyncio.run(list_sessions_from_store(adapter, "/shop"))) == 1
    assert on_disk(home, KEY[:8]) == []


def test_a_graph_goes_on_with_the_saver_that_had_the_text_cached(store):
    graph = echo_graph(NamzuSaver(store))
    for prompt in ("one", f"use {KEY}", "three"):
        graph.invoke({"messages": [prompt]}, THREAD)
    before = repr(list(graph.get_state_history(THREAD)))
    store.redact(KEY)
    assert repr(list(graph.get_state_history(THREAD))) == before.replace(KEY, MARK)
    assert graph.invoke({"messages": ["four"]}, THREAD)["messages"][2].content == f"use {MARK}"
    stored = repr([entry.value for entry in store.data(store.sessions()[0].id, "langgraph")])
    runs = re.findall(r"'([A-Za-z0-9+/]{20,}=*)'", stored)
    assert not [run for run in runs if KEY.encode() in base64.b64decode(run + "==")]


def test_a_graphs_children_questions_and_errors(store, home):
    def ask(state):
        raise ValueError(f"{interrupt({'key': KEY})} {KEY}")

    helper = chain(says(f"found {KEY}"), ask)
    graph = chain(lambda _: helper.invoke({"messages": [KEY]}), saver=NamzuSaver(store))
    graph.invoke({"messages": ["go"]}, THREAD)
    with pytest.raises(ValueError):
        graph.invoke(Command(resume="yes"), THREAD)
    store.redact(KEY)
    assert on_disk(home, KEY[:8]) == [] and len(store.children("t")) == 1
    graph.invoke({"messages": ["again"]}, THREAD)


def put_all(saver, states):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    for state in states:
        config = saver.put(config, empty_checkpoint() | {"channel_values": {"v": state}}, {}, {})


@pytest.mark.parametrize("size", [3000, pytest.param(3 << 20, marks=pytest.mark.slow)])
def test_a_text_across_deltas_goes_and_what_shares_its_bytes_stays(store, size):
    start = random.Random(0).randbytes(size // 2).hex()
    ends = [KEY[:9].ljust(len(KEY), "!"), KEY[:20] + "!!!!", KEY, KEY[:20] + "????", KEY]
    put_all(saver := NamzuSaver(store), [start + end for end in ends])
    store.redact(KEY)
    left = [one.checkpoint["channel_values"]["v"] for one in saver.list(THREAD)][::-1]
    assert left == [start + end.replace(KEY, MARK) for end in ends]


def test_a_number_becomes_zero_as_it_does_in_json(store):
    put_all(saver := NamzuSaver(store), [[4111111111111111, 123456, 123457]])
    store.redact(["4111111111111111", "123456"])
    assert saver.get_tuple(THREAD).checkpoint["channel_values"]["v"] == [0, 0, 123457]


def test_the_scanner_sees_into_a_graphs_state(store):
    put_all(NamzuSaver(store), [GITHUB + " " * (0x41 - len(GITHUB))])  # its length reads as "A"
    assert [secret.text for secret in store.find_secrets()] == [GITHUB]


def test_encrypted_state_is_named_as_out_of_reach(store):
    class Reversing:
        def encrypt(self, plain):
            return "reversed", plain[::-1]

    put_all(NamzuSaver(store, serde=EncryptedSerializer(Reversing())), [KEY])
    with pytest.raises(NotErasedError, match="encrypted"):
        store.redact(KEY)


def test_pydantic_ai_with_its_branches_forks_and_waiting_calls(store, home):
    shop = Shop(store, instructions=f"Sign with {KEY}")
    shop.say(["w" * 70 + KEY, BinaryContent(f"key: {KEY}".encode(), media_type="text/plain")])
    shop.say(f"use refund {KEY}")
    asyncio.run(shop.chats.update("c1", title=KEY, metadata={KEY: KEY}))
    asyncio.run(shop.chats.fork("c1", new_conversation_id="c2"))
    waiting = shop.load()
    waiting.deferred_tool_requests.metadata["call"] = {"key": KEY}
    shop.save(waiting), shop.branch(at=2), shop.say("hello", "c3", scope=KEY)
    before = repr(asyncio.run(shop.chats.list_conversations()))
    store.redact(KEY)
    assert repr(asyncio.run(shop.chats.list_conversations())) == before.replace(KEY, "[redacted]")
    shop = Shop(store)
    shop.say("go on")
    assert shop.asked[-1][0].parts[0].content[1].data == f"key: {MARK}".encode()
    assert shop.load("c2").messages[2].parts[0].content == "use refund [redacted]"
    assert on_disk(home, KEY[:8]) == []


def test_no_word_of_pydantic_ais_state_can_be_erased_so_that_it_is_unreadable(store):
    shop = Shop(store, instructions="Be brief.")
    shop.say("use photo"), shop.say("use flaky"), shop.fail("use crash"), shop.say("use refund")
    state = repr([entry.value for entry in store.data("c1", "pydantic-ai")])
    words = {word for word in re.findall(r"'([a-z_-]{6,})'", state) if not why_not(word)}
    count = len(shop.load().messages)
    with suppress(NotErasedError):  # some are also words of the format
        store.redact(words)
    shop.branch(at=count - 2), shop.say("go on")
    assert len(shop.load().messages) == count
