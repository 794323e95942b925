"""The store beside Pydantic AI's own, under crashes and other workers, and what its calls cost."""

import asyncio
import itertools
import random
import re
import subprocess
from contextvars import Context
from copy import deepcopy
from dataclasses import replace

import pytest
from pydantic_ai import DeferredToolRequests, UserError
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationRecord,
    InMemoryConversationStore,
)
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.usage import RequestUsage, RunUsage

from namzu_store import DamagedDataError, InvalidInputError
from namzu_store.adapters import pydantic_log
from namzu_store.adapters.pydantic_ai import NamzuConversationStore
from tests.support import contents, output, python

UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
NAMES, SCOPES = ["a", "b", '["c"]'], [None, None, None, "ann", "bob"]


def turn(text):
    usage = RequestUsage(input_tokens=1)
    answer = ModelResponse([TextPart(f"re {text}")], usage=usage, provider_response_id=text)
    return [ModelRequest.user_text_prompt(text), answer]


async def append(chats, messages, name="c1"):
    conversation = await chats.load(name, limit=0) or Conversation(conversation_id=name)
    conversation.messages += messages
    return await chats.save(conversation)


class Player:
    """Makes a seeded series of calls. Ids are told apart by the order in which they appear."""

    def __init__(self, chats, seed):
        self.chats, self.random, self.ids, self.held = chats, random.Random(seed), {}, {}

    async def step(self, messages):
        pick = self.random.choice
        action = pick([*[self.save] * 5, *[self.branch] * 2, self.fork, self.update, self.rare])
        try:
            result = await action(pick(NAMES), deepcopy(messages))
        except UserError as error:
            result = error
        listed = await self.chats.list_conversations(
            scope=pick(SCOPES), limit=pick([None, 0, 1, 2])
        )
        entries = await self.chats.load_entries(pick(NAMES), limit=pick([None, 0, 3]))
        said = repr((action.__name__, result, listed, entries))
        said = re.sub(r"updated_at=.*?format_version|TzInfo\(0\)|datetime.timezone.utc", "", said)
        return UUID.sub(lambda found: str(self.ids.setdefault(found[0], len(self.ids))), said)

    async def save(self, name, messages):
        pick = self.random.choice
        loaded = await self.chats.load(name, limit=pick([None, None, 2]))
        fresh = loaded or Conversation(conversation_id=name)
        chat = self.held[name] = pick([fresh, fresh, fresh, self.held.get(name, fresh)])
        if chat.messages and self.random.random() < 0.3:
            del chat.messages[self.random.randrange(len(chat.messages))]
            chat.new_message_index = pick([None, chat.new_message_index])
        chat.messages += messages[: pick([0, 1, 2, 2, 2])]
        chat.usage = RunUsage(requests=self.random.randrange(9))
        waits = DeferredToolRequests(approvals=[ToolCallPart("pay", {"n": pick([1, 2])}, "p")])
        chat.deferred_tool_requests = pick([None, None, waits if chat.messages else None])
        return await self.chats.save(chat, scope=pick(SCOPES))

    async def point(self, name):
        record = await self.chats.read_record(name)
        tips = [{"from_entry": tip} for tip in (record.branches[-3:] if record else ())]
        return record, self.random.choice([{"at": self.random.randrange(5)}, *tips])

    async def branch(self, name, _):
        record, where = await self.point(name)
        return await self.chats.branch(name, expected_revision=record and record.revision, **where)

    async def fork(self, name, _):
        where = self.random.choice([{}, (await self.point(name))[1]])
        new = self.random.choice(NAMES)
        await self.chats.delete(new, scope=self.random.choice(SCOPES))
        return await self.chats.fork(name, new_conversation_id=new, **where)

    async def update(self, name, _):
        pick = self.random.choice
        title, metadata = pick([None, "", "x", "y"]), pick([None, {"n": 1}, {"n": True}])
        given = pick([{"title": title}, {"metadata": metadata}, {"metadata": {"n": "z" * 3000}}])
        return await self.chats.update(name, **given, **pick([{}, {"expected_title": None}]))

    async def rare(self, name, _):
        record = await self.chats.read_record(name)
        revision = self.random.choice(["stale", record.revision if record else "none"])
        return await self.chats.delete_record(name, expected_revision=revision)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_random_calls_give_what_the_frameworks_own_store_gives(store, monkeypatch, seed):
    monkeypatch.setattr(pydantic_log, "_BYTES_PER_WRITE", [512, 16][seed % 2])
    ours = Player(NamzuConversationStore(store), seed)
    theirs = Player(InMemoryConversationStore(), seed)

    async def compare():
        for number in range(60 if seed < 2 else 300):
            messages = turn(f"m{number}")
            assert await ours.step(messages) == await theirs.step(messages)
            for record in await theirs.chats.list_conversations():
                name = record.conversation_id
                said = [one.parts[0].content for one in (await theirs.chats.load(name)).messages]
                session = store.get(store.refs("pydantic-ai")[name])
                assert contents(store.messages(session.id)) == said
                assert (session.status == "awaiting_hitl") == bool(record.deferred_tool_requests)

    asyncio.run(compare())


def test_an_entry_is_found_by_its_id_alone(store):
    chats = NamzuConversationStore(store)
    first = asyncio.run(append(chats, turn("a")))
    asyncio.run(append(chats, turn("b"), "c2"))
    assert Context().run(asyncio.run, chats.read_history(first[1].id)) == first
    assert asyncio.run(chats.read_entry(first[0].id)) == first[0]
    with pytest.raises(KeyError):
        asyncio.run(chats.read_entry("none"))


def test_a_record_whose_history_is_not_stored_is_a_conflict(store):
    chats = NamzuConversationStore(store)
    asyncio.run(append(chats, turn("a")))
    stored = asyncio.run(chats.read_record("c1"))
    new = ConversationRecord(conversation_id="c2", head_id="gone", forked_from="c1")
    for record, revision in ((new, None), (replace(stored, head_id="gone"), stored.revision)):
        with pytest.raises(ConversationConflict):
            asyncio.run(chats.write_record(record, expected_revision=revision))
    assert asyncio.run(chats.list_conversations()) == [stored]


def test_bad_input_is_refused_and_writes_nothing(store):
    chats = NamzuConversationStore(store)
    odd = ModelRequest([], metadata={"lock": asyncio.Lock()})
    with pytest.raises(InvalidInputError, match="a message cannot be stored"):
        asyncio.run(append(chats, [*turn("a"), odd]))
    with pytest.raises(InvalidInputError, match="conversation_id"):
        asyncio.run(chats.load(7))
    with pytest.raises(InvalidInputError, match="store"):
        NamzuConversationStore("~/.namzu")
    assert asyncio.run(chats.list_conversations()) == []


def test_a_damaged_conversation_is_listed_and_raises_when_it_is_loaded(reader, home):
    chats = NamzuConversationStore(reader)
    asyncio.run(append(chats, turn("a"))), asyncio.run(append(chats, turn("b"), "c2"))
    with (home / reader.get("c1").log_path).open("a") as log:
        print("garbage", file=log)
    assert {one.conversation_id for one in asyncio.run(chats.list_conversations())} == {"c1", "c2"}
    with pytest.raises(DamagedDataError):
        asyncio.run(chats.load("c1"))


@pytest.mark.slow
def test_the_log_grows_evenly_however_many_branches_are_left(store, home):
    async def regenerate(chats, times):
        for _ in range(times):
            await append(chats, turn(f"m{next(numbers)}"))
            record = await chats.read_record("c1")
            await chats.branch("c1", at=0, expected_revision=record.revision)
        return (home / store.get("c1").log_path).stat().st_size

    chats, numbers = NamzuConversationStore(store), itertools.count()
    sizes = [asyncio.run(regenerate(chats, 25)) for _ in range(3)]
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0])
    assert len(asyncio.run(chats.read_record("c1")).branches) == 75


def test_a_window_reads_only_the_end_of_a_long_conversation(store, home):
    chats, messages = NamzuConversationStore(store), [m for n in range(100) for m in turn(f"m{n}")]
    asyncio.run(append(chats, messages))
    log = home / store.get("c1").log_path
    sound = log.read_bytes()
    at = sound.rindex(b"re m50")
    log.write_bytes(sound[:at] + b"RE" + sound[at + 2 :])  # a read that gets this far raises
    assert asyncio.run(chats.load("c1", limit=20)).messages == messages[-20:]
    log.write_bytes(sound)
    assert len(asyncio.run(chats.load("c1")).messages) == 200


WORKER = """
import asyncio, itertools
from tests.adapters.test_pydantic_ai_contract import *
async def work(chats, name, turns):
    for number in range(turns):
        while True:
            try:
                await append(chats, turn(f"{name} {number}"))
                break
            except ConversationConflict:
                pass
        print(number)
print("ready"), sys.stdin.readline()
asyncio.run(work(NamzuConversationStore(store), sys.argv[2], int(sys.argv[3])))
"""


def workers(home, names, turns):
    started = [python(WORKER, home, name, turns, stdin=subprocess.PIPE) for name in names]
    assert [worker.stdout.readline() for worker in started] == ["ready\n"] * len(names)
    for worker in started:
        print(file=worker.stdin, flush=True)
    return started


def said(store):
    loaded = asyncio.run(NamzuConversationStore(store).load("c1"))
    return [message.parts[0].content for message in loaded.messages]


@pytest.mark.slow
def test_two_workers_lose_no_turn(store, home):
    for worker in workers(home, "ab", 25):
        output(worker)
    found = said(store)
    assert found[1::2] == [f"re {prompt}" for prompt in found[::2]]
    for name in "ab":
        assert [text for text in found if text[0] == name] == [f"{name} {n}" for n in range(25)]
    assert contents(store.messages("c1")) == found and store.get("c1").tokens == 50


@pytest.mark.slow
def test_killed_workers_leave_whole_saves(store, home):
    saved = []
    for name, worker in zip("ab", workers(home, "ab", 10**6), strict=True):
        with worker:
            printed = [worker.stdout.readline() for _ in range(8)]
            worker.kill()
            saved += [f"{name} {line.strip()}" for line in (*printed, *worker.stdout)]
    asyncio.run(append(NamzuConversationStore(store), turn("after")))
    found = said(store)
    assert set(saved) < set(found) and found[1::2] == [f"re {prompt}" for prompt in found[::2]]
    assert contents(store.messages("c1")) == found and store.get("c1").tokens == len(found) // 2
