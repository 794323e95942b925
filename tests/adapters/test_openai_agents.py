import asyncio
import os
import random

import pytest
from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
)
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from namzu_store.adapters.openai_agents import NamzuSession
from tests.support import contents, on_disk, output, python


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
