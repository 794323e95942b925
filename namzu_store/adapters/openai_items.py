"""What the OpenAI Agents SDK's items say: their readable copy, and which calls still wait."""

import re
from typing import Any

from namzu_store import Body
from namzu_store.dialects import text
from namzu_store.dialects.responses import body_of

Item = dict[str, Any]

# An item has no field for a function's failure, so these are the SDK's own words for one.
_FAILURE = re.compile(
    r"An error occurred while (running the tool|parsing tool arguments)"
    r"|Tool '.*' timed out after |Tool execution was not approved\."
)


def readable(item: Item) -> Body:
    body = body_of(item) or {"role": "system", "content": None}
    return body | {"isError": True} if body["role"] == "tool" and _has_failed(item) else body


def _has_failed(item: Item) -> bool:
    output = item.get("output")
    if isinstance(output, list):  # a shell's, with an outcome for each command
        ends = [part.get("outcome") for part in output if isinstance(part, dict)]
        if any(
            isinstance(e, dict) and (e.get("exit_code") or e.get("type") == "timeout") for e in ends
        ):
            return True
    return item.get("status") == "failed" or bool(
        isinstance(output, str) and _FAILURE.match(output)
    )


def asked(item: Item) -> Item | None:
    """The call that an item asks for, as a request for approval lists it."""
    if item.get("type") == "mcp_approval_request":
        return {"id": item.get("id"), "name": item.get("name"), "input": item.get("arguments")}
    calls = text.tool_calls(readable(item)) if str(item.get("type")).endswith("_call") else ()
    return next(({"id": c.id, "name": c.name, "input": c.arguments} for c in calls), None)


def unanswered(earlier: list[Item], items: list[Item]) -> list[Item]:
    """A new prompt gives up the calls before it."""
    calls = {call["id"]: call for call in earlier}
    for item in items:
        if call := asked(item):
            calls[call["id"]] = call
        elif item.get("role") == "user":
            calls.clear()
        else:
            calls.pop(item.get("call_id") or item.get("approval_request_id"), None)
    return list(calls.values())
