import os
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import namzu_store
from namzu_store.dialects.zones import UTC_ZONE
from namzu_store.mcp.history import History
from namzu_store.mcp.quoting import MAX_ANSWER
from namzu_store.mcp.server import server_of
from tests.support import CLI


class Agent:
    """The SDK's own client, called as a plain function."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __call__(self, tool, *, fails=False, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        (content,) = result.content
        assert result.is_error == fails and len(content.text) <= MAX_ANSWER, content.text[:500]
        return content.text


@pytest.fixture
def agent_of():
    with start_blocking_portal() as portal, ExitStack() as stack:
        yield lambda server: Agent(
            portal, stack.enter_context(portal.wrap_async_context_manager(Client(server)))
        )


@pytest.fixture
def connect(home, agent_of):
    """To the command, over stdio. It takes the SDK seconds to load there."""

    def start(*words):
        arguments = [*CLI[1:], "--home", str(home), *words]
        return agent_of(StdioServerParameters(command=CLI[0], args=arguments, env=dict(os.environ)))

    return start


@pytest.fixture
def ask(home, agent_of):
    with namzu_store.open(home) as store:
        yield agent_of(server_of(History(store, UTC_ZONE, masks_secrets=True)))
