"""Real ADK agents on scripted models, and what the store then says of them."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.events import Event, RequestInput
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import Runner
from google.adk.sessions._buffered_session_service import BufferedSessionService
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool
from google.adk.workflow import Workflow
from google.genai import types
from google.genai.types import Part

from namzu_store.adapters.google_adk import NamzuSessionService
from tests.support import contents, run

pytestmark = pytest.mark.filterwarnings("ignore:.*(EXPERIMENTAL|deprecated)")

ANN = {"app_name": "shop", "user_id": "ann"}


def reply(*parts, tokens=(100, 10), **more):
    parts = [Part(text=part) if isinstance(part, str) else part for part in parts]
    usage = types.GenerateContentResponseUsageMetadata(
        prompt_token_count=tokens[0], candidates_token_count=tokens[1]
    )
    content = types.Content(role="model", parts=parts) if parts else None
    return LlmResponse(**{"content": content, "usage_metadata": usage} | more)


def call(name, **arguments):
    return Part.from_function_call(name=name, args=arguments)


def answer(asked, **response):
    given = types.FunctionResponse(id=asked.id, name=asked.name, response=response)
    return Part(function_response=given)


class Scripted(BaseLlm):
    """Each step of the script is one call: a text, an error, a response, or a list of them."""

    script: list = []  # noqa: RUF012 - pydantic copies it
    asked: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.asked.append([p.text for c in llm_request.contents for p in c.parts if p.text])
        step = self.script.pop(0) if self.script else f"answer {len(self.asked)}"
        if isinstance(step, Exception):
            raise step
        for response in step if isinstance(step, list) else [step]:
            response = reply(response) if isinstance(response, str | Part) else response
            yield response.model_copy(update={"model_version": self.model})


def agent(*script, name="clerk", model="small", **more):
    return LlmAgent(name=name, model=Scripted(model=model, script=list(script)), **more)


class Chat:
    def __init__(self, store, root, session_id="c1", **app):
        self.service, self.id = NamzuSessionService(store), session_id
        app = App(name="shop", root_agent=root, **app)
        self.runner = Runner(app=app, session_service=self.service, auto_create_session=True)

    def say(self, *parts, **options):
        parts = [Part(text=part) if isinstance(part, str) else part for part in parts]
        message = types.Content(role="user", parts=parts)

        async def collect():
            events = self.runner.run_async(
                user_id="ann", session_id=self.id, new_message=message, **options
            )
            return [event async for event in events]

        return asyncio.run(collect())

    def rewind(self, events):
        target = {"rewind_before_invocation_id": events[0].invocation_id}
        asyncio.run(self.runner.rewind_async(user_id="ann", session_id=self.id, **target))

    def get(self):
        return asyncio.run(self.service.get_session(**ANN, session_id=self.id))


def spent(store):
    return {row.key: row.tokens for row in store.stats("model") if row.tokens}


def statuses(store):
    return store.get("c1").status, [turn.status for turn in store.turns("c1")]


def last_call(events):
    return [asked for event in events for asked in event.get_function_calls()][-1]


def price(item: str, tool_context):
    tool_context.state.update({"seen": item, "user:likes": item, "app:hot": item, "temp:t": 1})
    return {"price": "4 €"} if item == "crêpe" else {"error": f"no {item} on the menu"}


def pay(amount: int):
    return "paid"


def test_tools_thoughts_and_a_transfer_in_the_commands(store, home):
    usage = types.GenerateContentResponseUsageMetadata(
        prompt_token_count=1000,
        cached_content_token_count=600,
        candidates_token_count=20,
        thoughts_token_count=30,
        total_token_count=1050,
    )
    cook = agent(reply("Coming up.", usage_metadata=usage), name="cook", model="gemini-2.5-pro")
    thought = Part(text="look at the tariff", thought=True)
    both = reply(thought, call("price", item="caviar"), call("price", item="crêpe"))
    clerk = agent(
        both, call("transfer_to_agent", agent_name="cook"), tools=[price], sub_agents=[cook]
    )
    chat = Chat(store, clerk)
    events = chat.say("Something to eat")

    [listed] = store.sessions(agent="google-adk")
    assert (listed.title, listed.agent, listed.turns) == ("Something to eat", "google-adk", 1)
    assert (listed.tool_calls, listed.tokens, listed.model) == (3, 1270, "small")
    assert spent(store) == {"small": 220, "gemini-2.5-pro": 1050}
    calls = store.sql("select * from usage order by at")
    times = [event.timestamp for event in events if event.usage_metadata]
    at = [datetime.fromisoformat(row["at"]).timestamp() for row in calls]
    assert at == pytest.approx(times, abs=0.001, rel=0)
    assert (calls[-1]["cached_tokens"], calls[-1]["completion_tokens"]) == (600, 50)
    results = [m for m in store.messages("c1") if m["role"] == "tool"]
    assert [(m["content"], m.get("isError")) for m in results[:2]] == [
        ("no caviar on the menu", True),
        ('{"price":"4 €"}', None),
    ]
    assert store.messages("c1")[1]["reasoning"][0]["text"] == "look at the tariff"
    assert all(store.search(word) for word in ("caviar", "menu", "coming"))
    assert "Coming up." in run(home, "show", "c1").stdout
    assert chat.get().state == dict.fromkeys(("seen", "user:likes", "app:hot"), "crêpe")


def test_a_streamed_call_counts_once_however_many_events_it_makes(store):
    chunks = [reply(text, partial=True) for text in ("Let me ", "look.")]
    whole = [reply("Let me look."), reply(call("pay", amount=1), tokens=(100, 25))]
    chat = Chat(store, agent([*chunks, *whole], "Done.", tools=[pay]))
    events = chat.say("Pay", run_config=RunConfig(streaming_mode=StreamingMode.SSE))
    assert sum(bool(event.partial) for event in events) == 2
    assert contents(store.messages("c1")) == ["Pay", "Let me look.", "", "paid", "Done."]
    assert [row["tokens"] for row in store.sql("select * from usage order by at")] == [125, 110]


def test_equal_calls_in_a_loop_and_in_parallel_each_count(store):
    pair = ParallelAgent(name="pair", sub_agents=[agent(name=n, model=n) for n in ("one", "two")])
    Chat(store, LoopAgent(name="loop", sub_agents=[pair], max_iterations=3)).say("Go")
    assert spent(store) == {"one": 330, "two": 330} and store.get("c1").turns == 1
    assert {message.get("name") for message in store.messages("c1")} == {None, "one", "two"}


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_confirmation_waits_and_only_a_refusal_is_a_failed_tool(store, confirmed):
    tool = FunctionTool(pay, require_confirmation=True)
    chat = Chat(store, agent(call("pay", amount=9), "Over.", tools=[tool]))
    asked = last_call(chat.say("Pay"))
    assert statuses(store) == ("awaiting_hitl", ["paused"])
    [decision] = store.replay.pending_decisions("c1")
    assert decision.request["toolCalls"][0]["input"] == {"amount": 9}
    assert store.archive.retain(keep_per_project=0, delete=True) == []
    chat.say(answer(asked, confirmed=confirmed))
    assert statuses(store) == ("idle", ["completed"]) and store.replay.pending_decisions("c1") == []
    [result] = [m for m in store.messages("c1") if m["role"] == "tool"]
    assert result.get("isError", False) is not confirmed
    assert (store.get("c1").tool_calls, spent(store)) == (1, {"small": 220})


def test_long_running_tools_wait_until_each_is_answered_or_the_user_moves_on(store):
    def order(item: str):
        return {"status": "pending"}

    both = reply(call("order", item="a"), call("order", item="b"))
    script = both, "Ordered.", "One came.", "Both came.", call("order", item="c")
    chat = Chat(store, agent(*script, tools=[LongRunningFunctionTool(order)]))
    orders = chat.say("Order two")[0].get_function_calls()
    for left, asked in zip((2, 1), orders, strict=True):
        assert (store.get("c1").status, len(store.replay.pending_decisions("c1"))) == (
            "awaiting_hitl",
            left,
        )
        chat.say(answer(asked, status="delivered"))
    assert statuses(store) == ("idle", ["completed"])
    chat.say("One more"), chat.say("Never mind")
    assert statuses(store) == ("idle", ["completed", "cancelled", "completed"])
    assert spent(store) == {"small": 7 * 110}


def test_errors_of_models_and_tools_fail_their_turns(store):
    def broken():
        raise OSError("the till is jammed")

    blocked = reply(error_code="SAFETY", error_message="blocked", tokens=(7, 0))
    chat = Chat(store, agent(blocked, RuntimeError("overloaded"), call("broken"), tools=[broken]))
    chat.say("one")
    for kind in (RuntimeError, OSError):
        with pytest.raises(kind):
            chat.say("again")
    assert statuses(store) == ("failed", ["failed"] * 3) and spent(store) == {"small": 117}
    shown = " ".join(entry.text for entry in store.transcript("c1"))
    assert all(text in shown for text in ("SAFETY: blocked", "overloaded", "jammed"))
    chat.say("once more")
    assert store.get("c1").status == "idle"


def test_a_run_that_is_aborted_is_cancelled(store):
    stop = asyncio.Event()

    async def hang():
        stop.set()
        await asyncio.Event().wait()

    Chat(store, agent(call("hang"), tools=[hang])).say("Go", abort_signal=stop)
    assert statuses(store) == ("idle", ["cancelled"])


@pytest.mark.parametrize("interval", [None, 2])
@pytest.mark.parametrize("back_to", range(5))
def test_after_rewinds_and_compactions_the_context_is_what_the_model_gets(store, interval, back_to):
    writer = Scripted(model="writer", script=[f"summary {n}" for n in range(9)])
    config = interval and EventsCompactionConfig(
        summarizer=LlmEventSummarizer(writer), compaction_interval=interval, overlap_size=1
    )
    clerk = agent()
    chat = Chat(store, clerk, events_compaction_config=config)

    def say(text):
        known = contents(store.messages("c1")) if store.sessions() else []
        events = chat.say(text)
        assert clerk.model.asked[-1] == [*known, text]
        return events

    runs = [say(f"prompt {n}") for n in range(5)]
    chat.rewind(runs[back_to])
    say("instead"), say("and then")
    summaries = {"unknown": 110 * len(writer.asked)} if interval else {}
    assert spent(store) == {"small": 7 * 110} | summaries
    assert store.search('"prompt 4"')


def test_a_compaction_leaves_a_confirmation_waiting(store):
    summarizer = LlmEventSummarizer(Scripted(model="writer", script=["summary"]))
    config = EventsCompactionConfig(summarizer=summarizer, compaction_interval=2, overlap_size=0)
    tools = [FunctionTool(pay, require_confirmation=True)]
    chat = Chat(
        store, agent("Hi.", call("pay", amount=9), tools=tools), events_compaction_config=config
    )
    chat.say("Hello")
    asked = last_call(chat.say("Pay"))
    assert contents(store.messages("c1"))[0] == "summary"
    assert statuses(store) == ("awaiting_hitl", ["completed", "paused"])
    chat.say(answer(asked, confirmed=True))
    assert statuses(store) == ("idle", ["completed"] * 2)


def test_a_workflow_shows_its_outputs_and_waits_for_input(store):
    def total(node_input):
        return {"sum": 9}

    def ask():
        yield RequestInput(message="Ship it?")

    chat = Chat(store, Workflow(name="flow", edges=[("START", agent("Counted."), total, ask)]))
    asked = last_call(chat.say("Go"))
    assert contents(store.messages("c1"))[:3] == ["Go", "Counted.", '{"sum":9}']
    assert store.replay.pending_decisions("c1")[0].request["question"] == "Ship it?"
    chat.say(answer(asked, result="yes"))
    assert statuses(store) == ("idle", ["completed"]) and spent(store) == {"small": 110}


def test_the_plugin_counts_agents_that_run_as_tools_and_names_their_models(store):
    class Nameless(Scripted):
        async def generate_content_async(self, llm_request, stream=False):
            async for response in super().generate_content_async(llm_request):
                yield response.model_copy(update={"model_version": None})

    streamed = [reply("a", partial=True), reply("a"), reply("b", tokens=(100, 15))]
    deep = LlmAgent(name="deep", model=Nameless(model="deep", script=[streamed]))
    inner = agent(call("deep", request="?"), name="inner", model="inner", tools=[AgentTool(deep)])
    model = Nameless(model="outer", script=[call("inner", request="?")])
    root = LlmAgent(name="clerk", model=model, tools=[AgentTool(inner)])
    plugins = [NamzuSessionService(store).plugin()]
    Chat(store, root, plugins=plugins).say("Ask around")
    Chat(store, root, "c2", plugins=plugins).say("Just answer")
    assert spent(store) == {"outer": 330, "inner": 220, "deep": 115}
    assert [store.get(name).tokens for name in ("c1", "c2")] == [555, 110]
    assert len(store.sql("select * from usage")) == 6 and len(store.sessions()) == 2


def test_a_fork_goes_on_with_the_state_that_it_had_then(store):
    chat = Chat(store, agent("first", "second", output_key="last"))
    chat.say("one"), chat.say("two")
    first = next(entry for entry in store.transcript("c1") if entry.text == "first")
    clerk = agent()
    fork = Chat(store, clerk, store.replay.fork("c1", at_message=first.message_id))
    assert fork.get().state == {"last": "first"}
    fork.say("other")
    assert clerk.model.asked == [["one", "first", "other"]] and spent(store) == {"small": 330}
    listed = asyncio.run(chat.service.list_sessions(**ANN)).sessions
    assert [session.id for session in listed] == ["c1", fork.id]


def test_events_that_are_buffered_come_in_batches(store):
    async def buffered():
        service = BufferedSessionService(NamzuSessionService(store))
        root = agent(call("pay", amount=1), "Done.", tools=[pay])
        runner = Runner(app_name="shop", agent=root, session_service=service)
        await runner.run_debug("Pay", user_id="ann", session_id="c1", quiet=True)
        await service.flush()

    asyncio.run(buffered())
    assert contents(store.messages("c1")) == ["Pay", "", "paid", "Done."]
    assert spent(store) == {"small": 220}


def test_old_events_count_at_their_own_time_and_restored_ones_not_at_all(store):
    service, then = NamzuSessionService(store), datetime(2025, 3, 1, tzinfo=UTC).timestamp()
    session = asyncio.run(service.create_session(**ANN, session_id="c1"))
    image = Part.from_bytes(data=b"\xfb\xff\xfe", mime_type="image/png")
    old = reply("old", image).model_dump(exclude_none=True) | {"author": "clerk", "timestamp": then}
    restored = Event(**old, custom_metadata={"__adk_internal_restored_event": True})
    asyncio.run(service.append_events(session, [restored, Event(**old)]))
    assert [(row.key, row.tokens) for row in store.stats("day") if row.tokens] == [
        ("2025-03-01", 110)
    ]
    assert '"+//+"' in json.dumps(store.messages("c1")[0])
