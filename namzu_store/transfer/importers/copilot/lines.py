"""The lines of Copilot's `events.jsonl`, and the bodies of those that say something."""

import re
from typing import Any

import msgspec

from namzu_store.dialects import bodies, foreign, text
from namzu_store.model import Body

_EXIT_CODE = re.compile(r"<(?:exited|shellId: [^\n>]* completed) with exit code -?[1-9]\d*>\s*\Z")
_FROM_THE_PERSON = ("user", "command", "schedule")

_KNOWN_FAMILIES = ("hook.", "permission.", "external_tool.", "session.canvas.", "session.fusion_")
_KNOWN_BY_FAMILY = {
    "assistant": "fusion_phase_completed fusion_phase_failed message reasoning turn_end turn_start",
    "human_response": "recorded",
    "mcp": "oauth_recovery_completed",
    "session": """auto_mode_resolved autopilot_objective_changed binary_asset compaction_complete
        compaction_start completion_receipt context_changed context_cleared error handoff info
        mode_changed mode_notice_delivered model_change model_deselected permission_recovery
        permissions_changed plan_changed remote_steerable_changed request_body_compression_disabled
        resume schedule_cancelled schedule_created schedule_rearmed session_limits_changed shutdown
        start task_complete truncation usage_checkpoint usage_record warning
        workspace_file_changed""",
    "skill": "context_delivered context_delivered_ref invoked invoked_ref",
    "subagent": "completed configured deselected failed selected started",
    "system": "message notification",
    "tool": "execution_complete execution_start user_requested",
    "tool_search": "activated",
    "user": "message",
}
_KNOWN = {"abort"} | {
    f"{family}.{name}" for family, names in _KNOWN_BY_FAMILY.items() for name in names.split()
}


class Line(msgspec.Struct, rename="camel", gc=False):
    type: str
    data: dict[str, Any] = {}
    id: Any = None
    timestamp: Any = None
    agent_id: Any = None

    @property
    def is_known(self) -> bool:
        return self.type in _KNOWN or self.type.startswith(_KNOWN_FAMILIES)


def is_prompt(data: dict[str, Any], *, of_child: bool) -> bool:
    """A `user.message` that Copilot made has a `source`. A sub-agent's task is one of those."""
    source = foreign.text(data, "source") or "user"
    is_asked = source.startswith(_FROM_THE_PERSON) or (of_child and source.startswith("agent"))
    return is_asked and data.get("isAutopilotContinuation") is not True


def _objects(listed: object) -> list[dict[str, Any]]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def from_user(data: dict[str, Any]) -> Body:
    body: Body = {"role": "user", "content": text.words(data.get("content"))}
    attached = [
        {"type": foreign.name(item, "type") or "file", "name": foreign.name(item, "displayName")}
        for item in _objects(data.get("attachments"))
    ]
    return body | {"attachments": attached} if attached else body


def answer(data: dict[str, Any], thought: str) -> Body:
    body: Body = {"role": "assistant", "content": text.words(data.get("content"))}
    if thought:
        body["reasoning"] = [{"type": "thinking", "text": thought}]
    calls = [
        bodies.tool_call(
            foreign.text(request, "toolCallId") or "",
            foreign.name(request, "name") or "",
            request.get("arguments"),
        )
        for request in _objects(data.get("toolRequests"))
    ]
    return body | {"toolCalls": calls} if calls else body


def output(data: dict[str, Any]) -> str:
    """Of a `tool.execution_complete`: what the model was shown."""
    result, error = data.get("result"), data.get("error")
    said = result.get("content") if isinstance(result, dict) else result
    return text.words(said) or text.words(error.get("message") if type(error) is dict else error)


def failed(data: dict[str, Any], said: str) -> bool:
    """A shell command is a `success` whatever its exit code, which earlier releases only print."""
    if data.get("success") is False or data.get("error"):
        return True
    shell = data.get("shellExecution")
    if isinstance(shell, dict):
        return shell.get("exitCode") not in (0, "0", None)
    return bool(_EXIT_CODE.search(said[-200:]))


def result(call_id: str, said: str, *, is_error: bool) -> Body:
    return {"role": "tool", "content": said, "toolCallId": call_id, "isError": is_error}
