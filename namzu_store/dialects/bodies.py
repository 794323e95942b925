"""The parts of a message body in our own spelling, which the other dialects are turned into."""

from namzu_store import values

ROLES = ("system", "user", "assistant", "tool")


def tool_call(call_id: str, name: str, arguments: object) -> dict[str, object]:
    """An entry of an assistant's `toolCalls`."""
    function = {"name": name, "arguments": values.dumps(arguments).decode()}
    return {"id": call_id, "type": "function", "function": function}
