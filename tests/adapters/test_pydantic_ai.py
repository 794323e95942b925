"""Real agents on scripted models: what the store then says of them."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from pydantic_ai import (
    Agent,
    CallDeferred,
    DeferredToolRequests,
    ModelHTTPError,
    ModelRetry,
    ToolReturn,
    UsageLimits,
    capture_run_conversation,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import (
    BinaryImage,
    CachePoint,
    DocumentUrl,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from namzu_store import ExternalRef, RefusedError, aio
from namzu_store.adapters.pydantic_ai import NamzuConversationStore
from tests.support import contents, on_disk, run, shown

PICTURE = BinaryImage(b"\x89PNG\xff\xfe\xfb", media_type="image/png")


def raising(error):
    def tool(item):
        raise error

    return tool


class Shop:
    """An agent whose model calls the tool that a prompt names. A call takes 110 tokens."""

    def __init__(self, store, **options):
        self.chats, self.asked, self.is_down = NamzuConversationStore(store), [], False
        self.agent = Agent(self.model("gpt-4o"), output_type=[str, DeferredToolRequests], **options)
        self.agent.tool_plain(name="stock")(lambda item: {"left": 3})
        self.agent.tool_plain(name="refund", requires_approval=True)(lambda item: "refunded")
        self.agent.tool_plain(name="photo")(lambda item: ToolReturn("shot", content=[PICTURE]))
        errors = {"flaky": ModelRetry("no luck"), "crash": OSError(), "ask": CallDeferred()}
        for name, error in errors.items():
            self.agent.tool_plain(name=name)(raising(error))

    def model(self, name):
        def answer(messages, info):
            last = messages[-1].parts[-1]
            if self.is_down and last.part_kind == self.is_down:
                raise ModelHTTPError(500, name)
            self.asked.append(messages)
            parts = [TextPart(f"answer {len(self.asked)}")]
            if last.part_kind == "user-prompt" and str(last.content).startswith("use "):
                call = ToolCallPart(last.content.split()[1], {"item": "teapot"})
                parts = [ThinkingPart("pondering"), call]
            return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10))

        return FunctionModel(answer, model_name=name)

    def load(self, name="c1"):
        return asyncio.run(self.chats.load(name)) or Conversation(conversation_id=name)

    def save(self, conversation, **options):
        return asyncio.run(self.chats.save(conversation, **options))

    def say(self, prompt=None, name="c1", scope=None, **options):
        result = asyncio.run(self.agent.run(prompt, conversation=self.load(name), **options))
        self.save(result, scope=scope)
        return result

    def fail(self, prompt, **options):
        with capture_run_conversation() as captured, pytest.raises((OSError, RuntimeError)):
            self.say(prompt, **options)
        self.save(captured.conversation)

    def branch(self, **where):
        return asyncio.run(self.chats.branch("c1", expected_revision=self.load().revision, **where))


@pytest.fixture
def shop(store):
    return Shop(store)


def tokens(store, by="model"):
    return {row.key: row.tokens for row in store.stats(by) if row.tokens}


def statuses(store):
    return [row["status"] for row in store.sql("select status from turns order by number")]


def test_the_commands_show_a_run_with_tools(store, home):
    shop = Shop(store, instructions="Be brief.")
    shop.say("use stock"), shop.say("use flaky", model=shop.model("claude-sonnet-4-5"))
    session = store.get("c1")
    assert (session.title, session.agent, session.status) == ("use stock", "pydantic-ai", "idle")
    assert (session.turns, session.tool_calls, session.model) == (2, 2, "claude-sonnet-4-5")
    assert contents(store.messages("c1")) == [
        *("Be brief.", "use stock", None, '{"left":3}', "answer 2"),
        *("use flaky", None, "no luck", "answer 4"),
    ]
    assert ("reasoning", "pondering") in shown(store, "c1")
    assert tokens(store) == {"gpt-4o": 220, "claude-sonnet-4-5": 220}
    assert session.cost is None and session.estimated_cost > 0
    assert store.sessions(failed_tool="flaky") and not store.sessions(failed_tool="stock")
    assert len(store.search("teapot")) == 2
    assert "answer 4" in run(home, "show", "c1").stdout


def test_new_instructions_belong_to_the_turn_that_had_them(store, shop):
    shop.is_down = "user-prompt"
    shop.fail("one", instructions="Be brief.")
    shop.is_down = False
    shop.say("two", instructions="Be kind."), shop.say("three", instructions="Be kind.")
    said = ["Be brief.", "one", "Be kind.", "two", "answer 1", "three", "answer 2"]
    assert contents(store.messages("c1")) == said
    assert statuses(store) == ["failed", "completed", "completed"]


def test_files_come_back_and_a_tools_file_starts_no_turn(store, shop):
    menu = DocumentUrl("https://example.invalid/menu")
    shop.say(["look", PICTURE, CachePoint(), menu])
    result = shop.say("use photo")
    assert shop.load().messages == result.all_messages() and store.get("c1").turns == 2
    assert shown(store, "c1")[0][1] == f"look\n[image]\n[document-url: {menu.url}]"
    assert store.messages("c1")[0]["content"][1]["source"]["data"] == PICTURE.base64


@pytest.mark.parametrize("approves", [True, False])
def test_an_approval_waits_and_goes_on_in_its_turn(store, shop, approves):
    shop.say("use refund"), shop.save(shop.load())
    (decision,) = store.replay.pending_decisions()
    assert store.get("c1").status == "awaiting_hitl"
    assert (decision.request["type"], decision.request["tool"]) == ("tool_review", "refund")
    requests = shop.load().deferred_tool_requests
    results = requests.build_results(approvals={requests.approvals[0].tool_call_id: approves})
    shop.say(deferred_tool_results=results)
    session = store.get("c1")
    assert (session.status, session.turns, session.tokens) == ("idle", 1, 220)
    assert store.replay.pending_decisions() == []
    assert store.messages("c1")[2]["content"] == shop.asked[-1][-1].parts[0].content


def test_a_deferred_call_waits_on_its_branch_and_in_a_fork(store, shop):
    shop.say("hello"), shop.say("use ask")
    tip = asyncio.run(shop.chats.read_record("c1")).head_id
    shop.branch(at=2)
    assert store.get("c1").status == "idle" and store.replay.pending_decisions() == []
    shop.branch(from_entry=tip)
    asyncio.run(shop.chats.fork("c1", new_conversation_id="c2"))
    assert [session.status for session in store.sessions()] == ["awaiting_hitl"] * 2
    assert tokens(store) == {"gpt-4o": 220}


@pytest.mark.parametrize(
    ("prompt", "down_after", "spent"),
    [("hello", "user-prompt", 0), ("use stock", "tool-return", 110), ("use crash", None, 110)],
)
def test_a_run_that_raised_shows_as_failed(store, shop, prompt, down_after, spent):
    shop.is_down = down_after
    shop.fail(prompt)
    assert (store.get("c1").status, store.get("c1").tokens) == ("failed", spent)
    shop.is_down = False
    shop.say("again")
    assert store.get("c1").status == "idle" and statuses(store)[0] == "failed"


def test_a_run_that_a_limit_stopped_shows_as_cancelled(store, shop):
    shop.fail("use stock", usage_limits=UsageLimits(total_tokens_limit=5))
    assert statuses(store) == ["cancelled"] and store.get("c1").tokens == 110


def test_structured_output_and_a_prompt_saved_ahead_are_no_failures(store, shop):
    shop.save(asyncio.run(Agent("test", output_type=int).run("count")))
    shop.save(Conversation(messages=[ModelRequest.user_text_prompt("soon")]))
    assert statuses(store) == ["completed"] * 2


def test_a_streamed_run(store, shop):
    async def words(messages, info):
        for word in ("good ", "morning"):
            yield word

    async def stream():
        agent = Agent(FunctionModel(stream_function=words, model_name="streamer"))
        async with agent.run_stream_events("hi", conversation_id="c1") as events:
            result = [event async for event in events][-1].result
        await shop.chats.save(result)
        return result.usage.total_tokens

    spent = asyncio.run(stream())
    assert contents(store.messages("c1")) == ["hi", "good morning"]
    assert tokens(store) == {"streamer": spent}


def test_a_history_processor_loses_nothing_and_counts_nothing_twice(store):
    shop = Shop(store, capabilities=[ProcessHistory(lambda messages: messages[-1:])])
    for prompt in "abc":
        shop.say(prompt)
    assert [len(messages) for messages in shop.asked] == [1, 1, 1]
    assert contents(store.messages("c1")) == ["a", "answer 1", "b", "answer 2", "c", "answer 3"]
    assert tokens(store) == {"gpt-4o": 330}


def test_a_rejected_answer_counts_on_its_own_model(store, shop):
    def rejects(response: ModelResponse):
        return len(shop.asked) == 1

    shop.say("hi", model=FallbackModel(shop.model("a"), shop.model("b"), fallback_on=rejects))
    assert tokens(store) == {"a": 110, "b": 110}


def test_a_call_keeps_its_time_its_reported_cost_and_the_providers_tools(store, shop):
    parts = [
        NativeToolCallPart("web_search", '{"query": "kettles', "n1"),
        NativeToolReturnPart("web_search", "found", "n1"),
        TextPart("here"),
    ]
    answer = ModelResponse(
        parts,
        usage=RequestUsage(input_tokens=50, cache_read_tokens=20, output_tokens=5),
        timestamp=datetime(2025, 3, 4, tzinfo=UTC),
        provider_details={"cost": 0.25},
    )
    prompt = ModelRequest.user_text_prompt("hi")
    shop.save(Conversation(messages=[prompt, answer], conversation_id="c1"))
    assert tokens(store, "day") == {"2025-03-04": 55} and store.search("kettles")
    assert list(store.sql("select cached_tokens, cost from usage")) == [
        {"cached_tokens": 20, "cost": 0.25}
    ]
    assert contents(store.messages("c1")) == ["hi", None, "found", "here"]


def test_edits_and_removals_show_and_count_no_call_again(store, shop):
    shop.say("a"), shop.say("b"), shop.say("c")
    edited = shop.load()
    edited.messages[1] = replace(edited.messages[1], parts=[TextPart("better")])
    edited.messages[2] = replace(edited.messages[2], parts=[UserPromptPart("B")])
    shop.save(edited)
    assert contents(store.messages("c1")) == ["a", "better", "B", "answer 2", "c", "answer 3"]
    trimmed = shop.load()
    del trimmed.messages[:4]
    shop.save(trimmed), shop.say("d")
    assert contents(store.messages("c1")) == ["c", "answer 3", "d", "answer 4"]
    assert len(shop.asked[-1]) == 3 and tokens(store) == {"gpt-4o": 440}
    assert store.search("better") and store.get("c1").turns == 5


def test_an_answer_is_made_again_and_the_old_one_comes_back(store, shop):
    shop.say("a")
    (tip,) = asyncio.run(shop.chats.load_entries("c1", limit=1))
    shop.branch(at=1), shop.say()
    assert contents(store.messages("c1")) == ["a", "answer 2"]
    shop.branch(from_entry=tip.id)
    assert contents(store.messages("c1")) == ["a", "answer 1"]
    assert store.get("c1").tokens == 220


def test_history_from_a_stored_conversation_is_not_counted_again(store, shop):
    shop.say("a")
    unsaved = asyncio.run(shop.agent.run("b", conversation=shop.load()))
    shop.save(Conversation(messages=unsaved.all_messages(), conversation_id="c2"))
    assert [store.get(name).tokens for name in ("c1", "c2")] == [110, 110]


def test_a_fork_outlives_its_source(store, home, shop):
    shop.say("a"), shop.say("private")
    asyncio.run(shop.chats.fork("c1", at=2, new_conversation_id="c2"))
    assert store.get("c2").title == "a"
    asyncio.run(shop.chats.delete("c1"))
    shop.say("b", "c2")
    assert contents(store.messages("c2")) == ["a", "answer 1", "b", "answer 3"]
    assert len(shop.asked[-1]) == 3 and store.get("c2").tokens == 110
    assert on_disk(home / "projects", "private") == []


@pytest.mark.parametrize("kept", [2, 32, 34, 70])
def test_the_stores_own_fork_goes_on_even_from_inside_a_save(store, shop, kept):
    turns = [(ModelRequest.user_text_prompt(f"q{n}"), ModelResponse([TextPart(f"a{n}")])) for n in range(35)]  # fmt: skip
    messages = [message for turn in turns for message in turn]
    shop.save(Conversation(messages=messages, conversation_id="c1"), scope="ann")
    point = [entry.message_id for entry in store.transcript("c1") if entry.message_id][kept - 1]
    fork = store.replay.fork("c1", at_message=point)
    assert shop.load(fork).messages == messages[:kept]
    shop.say("more", fork)
    assert len(shop.asked[-1]) == kept + 1 and len(store.messages(fork)) == kept + 2
    listed = asyncio.run(shop.chats.list_conversations(scope="ann"))
    assert [record.conversation_id for record in listed] == [fork, "c1"]


def test_a_cold_conversation_is_listed_as_it_lies_and_comes_back(store, shop, tmp_path):
    shop.say("a", scope="ann")
    asyncio.run(shop.chats.update("c1", title="Teapots"))
    shop.say("b", "c2", scope="bob")
    store.archive.put("c1", tmp_path / "cold")
    (cold,) = asyncio.run(shop.chats.list_conversations(scope="ann"))
    assert (cold.conversation_id, cold.title, cold.scope) == ("c1", "Teapots", "ann")
    listed = asyncio.run(shop.chats.list_conversations())
    assert [record.conversation_id for record in listed] == ["c2", "c1"] and store.get("c1").bundle
    shop.say("c")
    assert len(shop.asked[-1]) == 3 and not store.get("c1").bundle


def test_an_agents_title_gives_way_to_a_persons(store, shop):
    shop.say("a")
    asyncio.run(shop.chats.update("c1", title="Made up", expected_title=None))
    assert store.get("c1").title == "Made up"
    asyncio.run(shop.chats.update("c1", title=None))
    assert store.get("c1").title == "a"
    with store.resume("c1") as session:
        session.rename("Mine")
    asyncio.run(shop.chats.update("c1", title="Made up", expected_title=None))
    assert store.get("c1").title == "Mine"


def test_a_session_that_took_the_reference_keeps_the_conversation(store, shop):
    with store.create_session("/work", metadata={"plan": "pro"}) as session:
        session.add_ref(ExternalRef("pydantic-ai", "c1"))
    shop.say("a", scope="ann"), shop.say("b")
    (only,) = store.sessions()
    assert (only.id, only.metadata) == (session.id, {"plan": "pro", "conversation_scope": "ann"})
    for scope in (None, "ann"):
        assert len(asyncio.run(shop.chats.list_conversations(scope=scope))) == 1


def test_the_readable_copy_cannot_be_changed_alone(store, shop):
    shop.say("a")
    first = next(iter(store.transcript("c1"))).message_id
    with store.resume("c1") as session, pytest.raises(RefusedError, match="redact"):
        session.replace_message(first, "b")


def test_a_tenants_awaited_view_is_not_listed_for_the_owner(store, home, shop):
    async def save():
        async with aio.open(home) as opened:
            chats = NamzuConversationStore(opened.for_tenant("acme"))
            await chats.save(await shop.agent.run("theirs", conversation_id="c1"), scope="ann")
            return await chats.list_conversations(scope="ann")

    assert len(asyncio.run(save())) == 1
    shop.say("ours", scope="ann")
    for scope in (None, "ann"):
        (record,) = asyncio.run(shop.chats.list_conversations(scope=scope))
        assert record.revision == shop.load().revision
