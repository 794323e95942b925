import asyncio
import os
import random

import pytest
from agents import (
    Agent,
    MaxTurnsExceeded,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    Usage,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from namzu_store import ExternalRef
from namzu_store.adapters.openai_agents import NamzuSession
from tests.support import contents, on_disk, output, python, shown


class Scripted(Model):
    """Calls the tool for each prompt, then says how many items it was given."""

    async def get_response(self, system_instructions, input, *given, **named):
        if input[-1].get("type") == "function_call_output":
            text = ResponseOutputText(type="output_text", text=f"saw {len(input)}", annotations=[])
            item = ResponseOutputMessage(
                id=f"m{len(input)}",
                type="message",
                role="assistant",
                status="completed",
                content=[text],
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call",
                call_id=f"c{len(input)}",
                name="weather",
                arguments='{"city": "Oslo"}',
            )
        return ModelResponse([item], Usage(), None)

    def stream_response(self, *given, **named):
        raise NotImplementedError


@function_tool
def weather(city: str) -> str:
    return f"sleet in {city}"


def test_the_real_runner_over_several_turns(store):
    agent, config = Agent("a", model=Scripted(), tools=[weather]), RunConfig(tracing_disabled=True)

    async def talk(session):
        said = [
            (await Runner.run(agent, p, session=session, run_config=config)).final_output
            for p in "abc"
        ]
        return said, await session.get_items()

    view = store.for_tenant("t")
    assert asyncio.run(talk(NamzuSession("x", view))) == asyncio.run(talk(SQLiteSession("x")))
    (session,) = view.sessions()
    assert (session.title, session.turns, session.tool_calls, session.status) == ("a", 3, 3, "idle")
    assert contents(view.messages(session.id))[:4] == ["a", None, "sleet in Oslo", "saw 3"]
    assert len(view.search("sleet")) == 3 and store.stats("tool")[0].key == "weather"


@pytest.mark.parametrize("seed", range(4))
def test_the_same_operations_give_what_its_sqlite_session_gives(store, seed):
    rng = random.Random(seed)

    def item():
        return rng.choice([
            {"role": rng.choice(["user", "assistant", "developer"]), "content": f"é\ud83d{rng.random()}"},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{"},
            {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image"}]},
            {"type": "reasoning", "id": "r", "summary": ({"text": "tuple"},)},
            {"type": "from_the_future", "x": {1: None}},
        ])  # fmt: skip

    async def compare():
        theirs = SQLiteSession("x")
        for _ in range(80):
            name, given = rng.choices(
                [("add_items", [[item() for _ in range(rng.randrange(4))]]), ("pop_item", []),
                 ("get_items", [rng.choice([None, 0, 1, 3, 99])]), ("clear_session", [])],
                [5, 4, 4, 0.5],
            )[0]  # fmt: skip
            ours = NamzuSession("x", store)
            assert await getattr(ours, name)(*given) == await getattr(theirs, name)(*given)

    asyncio.run(compare())


@pytest.mark.slow
def test_workers_wait_for_each_other_hold_nothing_and_delete_removes_the_bytes(store, home):
    code = """
import asyncio
from namzu_store.adapters.openai_agents import NamzuSession
async def work():
    session = NamzuSession("shared", store)
    await asyncio.gather(*(session.add_items([{"role": "user", "content": f"zebrafish {os.getpid()} {n}"}] * 2) for n in range(15)))
asyncio.run(work())
"""
    for worker in [python(code, home) for _ in range(3)]:
        output(worker)
    session = NamzuSession("shared", store)
    items = asyncio.run(session.get_items())
    assert len(items) == 90 and items[::2] == items[1::2] and store.search("zebrafish")
    open_files = len(os.listdir("/dev/fd"))
    for number in range(20):
        other = NamzuSession(str(number), store)
        asyncio.run(other.add_items([{"role": "user", "content": "x"}] * 2))
        asyncio.run(other.get_items(1))
    assert len(os.listdir("/dev/fd")) <= open_files
    asyncio.run(session.delete())
    assert on_disk(home, "zebrafish") == [] and asyncio.run(session.get_items()) == []


@function_tool(needs_approval=True)
def refund(order: int) -> str:
    return "refunded"


@function_tool
def lookup() -> str:
    raise ConnectionError


def scripted(name, tokens, *steps, requests=1):
    usage = Usage(requests=requests, input_tokens=tokens, total_tokens=tokens)
    model = ScriptedModel(steps, default_usage=usage)
    model.model = name
    return model


async def run(agent, given, session, *, streams=False, **more):
    more |= {"session": session, "run_config": RunConfig(tracing_disabled=True)}
    if not streams:
        return await Runner.run(agent, given, **more)
    result = Runner.run_streamed(agent, given, **more)
    async for _ in result.stream_events():
        pass
    return result


def by_model(store):
    return {row.key: row.tokens for row in store.stats("model") if row.tokens}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("way", ["hooks", "after", "both"])
def test_a_run_with_a_handoff_a_helper_and_an_approval(store, way, streams):
    helper = Agent("helper", model=scripted("other", 7, [assistant_message("helped")]))
    asks = [function_call("refund", {"order": n}, call_id=f"r{n}") for n in (1, 2)]
    steps = [[*asks, function_call("lookup", {}, call_id="l")], [assistant_message("done")]]
    billing = Agent("billing", model=scripted("gpt-4o", 100, *steps), tools=[refund, lookup])
    steps = [
        [function_call("help", {"input": "x"}, call_id="h")],
        [function_call("transfer_to_billing", {}, call_id="t")],
    ]
    front = Agent(
        "front",
        model=scripted("gpt-4o-mini", 10, *steps),
        handoffs=[billing],
        tools=[helper.as_tool("help", "Helps.")],
    )

    async def step(given):
        session = NamzuSession("c1", store)
        hooks = None if way == "after" else session.hooks()
        result = await run(front, given, session, streams=streams, hooks=hooks)
        for _ in range(0 if way == "hooks" else 2):
            await session.store_run_usage(result)
        return result

    async def talk():
        result = await step("Refund both.")
        for waiting in (["r1", "r2"], ["r2"]):
            (decision,) = store.replay.pending_decisions()
            assert [call["id"] for call in decision.request["toolCalls"]] == waiting
            assert store.get("c1").status == "awaiting_hitl"
            state = await RunState.from_string(front, result.to_state().to_string())
            state.approve(state.get_interruptions()[0])
            result = await step(state)

    asyncio.run(talk())
    session = store.get("c1")
    assert (session.status, session.turns, session.tool_calls) == ("idle", 1, 5)
    assert by_model(store) == {"gpt-4o-mini": 20, "gpt-4o": 200, "unknown": 7}
    assert session.estimated_cost > 0 and store.stats()[0].tool_errors == 1
    assert len(store.messages(session.id)) == len(billing.model.last_call.input) + 1


@pytest.mark.parametrize("requests", [0, 1])
def test_runs_that_look_alike_each_count(store, requests):
    agent = Agent("a", model=scripted("m", 10, *[[assistant_message("ok")]] * 3, requests=requests))

    async def talk(session):
        results = [await run(agent, "again", session) for _ in range(2)]
        for result in [*results, await run(agent, "again", session, hooks=session.hooks())]:
            await session.store_run_usage(result)

    asyncio.run(talk(NamzuSession("c1", store)))
    assert by_model(store) == {"m": 30}


def test_a_run_that_fails_shows_why_and_what_it_used(store):
    calls = [[function_call("weather", {"city": "Oslo"}, call_id=key)] for key in "ab"]
    agent = Agent("a", model=scripted("m", 10, *calls), tools=[weather])

    async def talk(session):
        with pytest.raises(MaxTurnsExceeded) as raised:
            await run(agent, "hello", session, max_turns=2)
        await session.store_run_error(raised.value)

    asyncio.run(talk(NamzuSession("c1", store)))
    assert (store.get("c1").status, by_model(store)) == ("failed", {"m": 20})
    assert "MaxTurnsExceeded" in shown(store, "c1")[-1][1]


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def test_what_was_popped_leaves_the_context_and_the_title(store):
    session = NamzuSession("c1", store, session_settings={"limit": 1})
    asyncio.run(session.add_items(said("Helo", "What?")))
    for left in (["Helo"], []):
        asyncio.run(session.pop_item())
        assert contents(store.messages("c1")) == left
    asyncio.run(session.add_items(said("Hello", "Hi")))
    assert (store.get("c1").title, contents(store.messages("c1"))) == ("Hello", ["Hello", "Hi"])
    assert contents(asyncio.run(session.get_items())) == ["Hi"]


def test_a_fork_goes_on_from_any_item(store):
    asyncio.run(NamzuSession("c1", store).add_items(said("a", "b", "c", "d")))
    second = list(store.transcript("c1"))[1].message_id
    fork_id = store.replay.fork("c1", at_message=second)
    with store.resume(fork_id) as writer:
        writer.add_ref(ExternalRef("openai-agents", "c2"))
    asyncio.run(NamzuSession("c2", store).pop_item())
    asyncio.run(NamzuSession("c2", store).add_items(said("e")))
    items = asyncio.run(NamzuSession(fork_id, store).get_items())
    assert contents(items) == contents(store.messages("c2")) == ["a", "e"]


def test_a_patch_can_be_searched_and_its_failure_shows(store):
    operation = {"type": "update_file", "path": "cart.py", "diff": "+zebrafish"}
    items = [
        {"type": "apply_patch_call", "call_id": "p", "status": "completed", "operation": operation},
        {"type": "apply_patch_call_output", "call_id": "p", "status": "failed", "output": "no"},
    ]
    asyncio.run(NamzuSession("c1", store).add_items(items))
    assert store.search("zebrafish") and store.stats("tool")[0].tool_errors == 1


def test_an_agent_that_runs_as_the_last_tool_counts(store):
    helper = Agent("helper", model=scripted("other", 7, [assistant_message("helped")]))
    front = Agent(
        "front",
        model=scripted("m", 10, [function_call("help", {"input": "x"}, call_id="h")]),
        tools=[helper.as_tool("help", "Helps.")],
        tool_use_behavior="stop_on_first_tool",
    )
    session = NamzuSession("c1", store)
    asyncio.run(run(front, "Go.", session, hooks=session.hooks()))
    assert by_model(store) == {"m": 10, "unknown": 7}
