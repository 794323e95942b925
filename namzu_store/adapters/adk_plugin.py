"""A plugin for what ADK tells no session service about model calls."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.platform.uuid import new_uuid
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.sessions import Session
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from namzu_store.adapters import Change, Conversation, adk_messages, awaited


class _Call(NamedTuple):
    id: str
    model: str | None
    counted: list[LlmResponse]


_call: ContextVar[_Call | None] = ContextVar("call", default=None)
_caller: ContextVar[Session | None] = ContextVar("caller", default=None)
"""The session whose `AgentTool` is running. ADK gives each tool call a context of its own."""


class UsagePlugin(BasePlugin):
    def __init__(self, conversation_of: Callable[[Session], Conversation]) -> None:
        super().__init__("namzu_store")
        self._conversation_of = conversation_of

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        if isinstance(tool, AgentTool) and _caller.get() is None:
            _caller.set(tool_context.session)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        _call.set(_Call(new_uuid(), llm_request.model, []))

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        call, caller = _call.get(), _caller.get()
        if call is None or llm_response.partial:
            return
        llm_response.model_version = llm_response.model_version or call.model
        if caller is None or caller.id == callback_context.session.id:
            return  # its event will bring the usage
        used = adk_messages.usage_beyond(llm_response, call.counted)
        call.counted.append(llm_response)

        def add(change: Change) -> None:
            if used and not change.is_new:
                change.add_usage(**used, call_id=call.id)

        await awaited(self._conversation_of(caller).write, add)
