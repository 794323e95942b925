"""The parts of a message body in our own spelling, which the other dialects are turned into."""

from namzu_store import values

ROLES = ("system", "developer", "user", "assistant", "tool")


def tool_call(call_id: str, name: str, arguments: object) -> dict[str, object]:
    """An entry of an assistant's `toolCalls`."""
    function = {"name": name, "arguments": values.dumps(arguments).decode()}
    return {"id": call_id, "type": "function", "function": function}


def json_of(given: object) -> object:
    """An SDK's object as JSON, for the `default` of `json.dumps`."""
    if not hasattr(given, "model_dump"):
        raise TypeError(f"Object of type {type(given).__name__} is not JSON serializable")
    return values.model_dump(given)
