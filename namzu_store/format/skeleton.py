"""What a tombstone keeps of a log: enough to derive its turns, calls and edges, and no bodies."""

from typing import Any

from namzu_store import values
from namzu_store.dialects import bodies, text
from namzu_store.format import facts
from namzu_store.format.chain import Draft

_KEPT_FIELDS = {
    "turn_started": ("userMessageId", "config", "origin"),
    "turn_paused": ("checkpointId",),
    "turn_resuming": ("fromCheckpointId",),
    "turn_completed": ("settlement",),
    "turn_failed": ("settlement", "failure"),
    "token_usage_updated": ("usage", "cost"),
    "tool_executing": ("toolUseId", "toolName"),
    "tool_completed": ("toolUseId", "toolName", "isError", "durationMs"),
}
_KEPT_WHOLE = ("session_started", "session_updated", "child_session_")
_ENVELOPE = ("v", "type", "id", "sessionId", "turnId", "seq", "ts", "prev", "prevText", "gen")


def _calls_only(body: Any) -> dict[str, Any] | None:
    if not isinstance(body, dict):
        return None
    if body.get("role") == "assistant":
        calls = [bodies.tool_call(call.id, call.name or "", {}) for call in text.tool_calls(body)]
        return {"role": "assistant", "toolCalls": calls} if calls else None
    results = [
        {"type": "tool_result", "tool_use_id": call_id, "is_error": is_error}
        for call_id, _, is_error in text.tool_results(body)
    ]
    return {"role": "tool", "content": results} if results else None


def bone(fields: dict[str, Any]) -> Draft | None:
    """What is kept of one record, if anything."""
    kind, action = fields["type"], str(fields.get("action"))
    is_fact = kind == "audit" and action.startswith(facts.ACTION_PREFIX)
    if kind.startswith(_KEPT_WHOLE) or (is_fact and action != f"{facts.ACTION_PREFIX}data"):
        payload = {name: value for name, value in fields.items() if name not in _ENVELOPE}
    elif kind in _KEPT_FIELDS:
        payload = {name: fields[name] for name in _KEPT_FIELDS[kind] if name in fields}
        if isinstance(payload.get("settlement"), dict):
            payload["settlement"].pop("structuredOutput", None)
    elif kind == "message" and (body := _calls_only(fields.get("content"))):
        payload = {"messageId": fields.get("messageId"), "content": body}
    else:
        return None
    # A draft's envelope is written as it stands, and these come from another program.
    kind, turn_id, ts = (
        values.dumps(value or "")[1:-1].decode()
        for value in (kind, fields.get("turnId"), fields["ts"])
    )
    return Draft(kind, values.dumps(payload or {"empty": True}), turn_id, ts)
