"""Items of OpenAI's Responses API, which Codex and the Agents SDK both store, as bodies."""

from collections.abc import Mapping
from typing import Any

from namzu_store import values
from namzu_store.model import Body

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_TEXT_BLOCKS = ("input_text", "output_text", "text")
_BOOKKEEPING = ("ghost_snapshot", "internal_chat_message_metadata_passthrough")


def _content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = [
        {"type": "text", "text": block.get("text")}
        if isinstance(block, dict) and block.get("type") in _TEXT_BLOCKS
        else block
        for block in content
    ]
    only = blocks[0] if len(blocks) == 1 else None
    return only["text"] if isinstance(only, dict) and only.get("type") == "text" else blocks


def body_of(item: Mapping[str, Any]) -> Body | None:
    """An item of a type that we do not know is kept whole, as a block of an assistant's."""
    kind = str(item.get("type") or "message")
    call_id = item.get("call_id") or item.get("id")
    if kind in _BOOKKEEPING:
        return None
    if kind == "message":
        role = _ROLES.get(str(item.get("role")), "system")
        return {"role": role, "content": _content(item.get("content"))}
    if kind.endswith("_output") and isinstance(item.get("call_id"), str):
        return {"role": "tool", "content": _content(item.get("output")), "toolCallId": call_id}
    block = {key: value for key, value in item.items() if key not in _BOOKKEEPING}
    if not (kind.endswith("_call") and isinstance(item.get("call_id"), str)):
        return {"role": "assistant", "content": [block]}
    given: Any = next((item[key] for key in ("arguments", "input", "action") if key in item), {})
    is_json = isinstance(given, str) and "arguments" in item
    function = {
        "name": str(item.get("name") or kind.removesuffix("_call")),
        "arguments": given if is_json else values.dumps(given).decode(),
    }
    calls = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "toolCalls": calls}
