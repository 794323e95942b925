import asyncio
import subprocess
import sys

import pytest

from namzu_store import InvalidInputError
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.google_adk import NamzuSessionService
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession

CALLS = {
    "store": lambda store: NamzuSaver("home"),
    "cwd": lambda store: NamzuSessionStore(store, cwd=3),
    "session_id": lambda store: NamzuSession(5, store),
    "items": lambda store: asyncio.run(NamzuSession("a", store).add_items([{"at": object()}])),
    "limit": lambda store: asyncio.run(NamzuSession("a", store).get_items("all")),
    "key": lambda store: asyncio.run(NamzuSessionStore(store).load("a")),
    "entries": lambda store: asyncio.run(NamzuSessionStore(store).append({}, ["line"])),
    "config": lambda store: NamzuSaver(store).get_tuple({}),
    "thread_ids": lambda store: NamzuSaver(store).prune(5),
    "user_id": lambda store: asyncio.run(
        NamzuSessionService(store).create_session(app_name="a", user_id=5)
    ),
    "session": lambda store: asyncio.run(NamzuSessionService(store).append_events("a", [])),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_of_the_wrong_type_is_refused_by_name(store, name):
    with pytest.raises(InvalidInputError, match=f"^{name}"):
        CALLS[name](store)
    assert store.sessions() == []


@pytest.mark.parametrize(
    ("adapter", "needed"),
    [
        ("openai_agents", "agents"),
        ("langgraph", "langchain_core"),
        ("claude_agent", "claude_agent_sdk"),
        ("pydantic_ai", "pydantic"),
        ("google_adk", "google.adk"),
    ],
)
def test_without_its_framework_an_adapter_names_its_extra(adapter, needed):
    code = f"import sys; sys.modules[{needed!r}] = None; import namzu_store.adapters.{adapter}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    advice = f"pip install 'namzu-store[{adapter.replace('_', '-')}]'"
    assert done.stderr.splitlines()[-1].endswith(advice)
