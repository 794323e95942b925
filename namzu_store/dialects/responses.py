"""Items of OpenAI's Responses API, which Codex and the Agents SDK both store, as bodies."""

from collections.abc import Mapping
from typing import Any

from namzu_store import values
from namzu_store.dialects.bodies import tool_call
from namzu_store.dialects.text import TEXT_BLOCKS
from namzu_store.model import Body

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_BOOKKEEPING = ("ghost_snapshot", "internal_chat_message_metadata_passthrough")
_RUN_BY_THE_CLIENT = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_OTHER_ITEMS = (
    "reasoning", "reasoning_deadline", "compaction", "compaction_trigger", "item_reference",
    "program", "current_time_reminder", "configuration_update", "mcp_list_tools",
    "mcp_approval_request", "mcp_approval_response",
)  # fmt: skip
_GIVEN = ("arguments", "input", "action", "actions", "operation")
_GIVEN_TO_HOSTED = ("arguments", "action", "queries", "code", "revised_prompt")


def content_of(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = [
        {"type": "text", "text": block.get("text")}
        if isinstance(block, dict) and block.get("type") in TEXT_BLOCKS
        else block
        for block in content
    ]
    only = blocks[0] if len(blocks) == 1 else None
    return only["text"] if isinstance(only, dict) and only.get("type") == "text" else blocks


def is_item(given: Mapping[str, Any]) -> bool:
    """Whether it is one of the items that have no role."""
    kind = given.get("type")
    if not isinstance(kind, str) or "role" in given:
        return False
    return kind in _OTHER_ITEMS or kind.endswith(("_call", "_output"))


def body_of(item: Mapping[str, Any]) -> Body | None:
    """An item of a type that we do not know is kept whole, as a block of an assistant's."""
    kind = str(item.get("type") or "message")
    call_id = item.get("call_id")
    if kind in _BOOKKEEPING:
        return None
    if kind == "message":
        role = _ROLES.get(str(item.get("role")), "system")
        return {"role": role, "content": content_of(item.get("content"))}
    if kind.endswith("_output") and isinstance(call_id, str):
        output = values.dumps(item["tools"]).decode() if "tools" in item else item.get("output")
        return {"role": "tool", "content": content_of(output), "toolCallId": _call_id(item)}
    if kind.endswith("_call") and isinstance(call_id, str):
        return call_body(item)
    block = {key: value for key, value in item.items() if key not in _BOOKKEEPING}
    return {"role": "assistant", "content": [block]}


def _call_id(item: Mapping[str, Any]) -> Any:
    return item.get("call_id") or item.get("id")


def _tool_name(item: Mapping[str, Any]) -> str:
    return str(item.get("name") or item["type"].removesuffix("_call"))


def call_body(item: Mapping[str, Any]) -> Body:
    given: Any = next((item[key] for key in _GIVEN if key in item), {})
    is_json = isinstance(given, str) and "arguments" in item
    function = {
        "name": _tool_name(item),
        "arguments": given if is_json else values.dumps(given).decode(),
    }
    calls = [{"id": _call_id(item), "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "toolCalls": calls}


def is_hosted(call: Mapping[str, Any]) -> bool:
    """Whether the provider ran the tool, so that no item follows with its output."""
    return call["type"] not in _RUN_BY_THE_CLIENT and not call.get("call_id")


def hosted_bodies(item: Mapping[str, Any]) -> tuple[Body, Body]:
    """A hosted tool's item as a call and its result."""
    given = {key: item[key] for key in _GIVEN_TO_HOSTED if item.get(key)}
    call = tool_call(_call_id(item), _tool_name(item), given.get("action", given))
    result = next((item[key] for key in ("result", "results", "output") if item.get(key)), "")
    if result and item["type"] == "image_generation_call":
        result = [{"type": "input_image", "image_url": f"data:image/png;base64,{result}"}]
    return (
        {"role": "assistant", "content": None, "toolCalls": [call]},
        {"role": "tool", "content": result, "toolCallId": _call_id(item)},
    )
