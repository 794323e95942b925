"""Messages of any dialect as steps in which every tool call has its one result."""

import re
from collections import deque
from hashlib import sha256
from typing import Any

from msgspec import Struct

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.dialects.outgoing import parts
from namzu_store.dialects.outgoing.parts import Part
from namzu_store.model import Body

# What both vendors accept.
_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class Call(Struct):
    """`arguments` is the JSON of `input`. `free_text` is the input of OpenAI's custom tools."""

    id: str
    name: str
    input: dict[str, Any]
    arguments: str
    free_text: str | None
    result: list[Part]
    is_error: bool = True


class Step(Struct):
    role: str
    parts: list[Part]
    name: str = ""
    calls: list[Call] = []


def steps(bodies: list[Body]) -> list[Step]:
    found: list[Step] = []
    waiting: dict[str, deque[Call]] = {}
    used: set[str] = set()
    answer: Step | None = None  # of the body before, if that was an assistant's
    for body in bodies:
        role, results = str(body.get("role")), text.tool_results(body)
        if role == "tool" and not results:
            results = [("", body.get("content"), False)]
        for call_id, result, is_error in results:
            if calls := waiting.get(call_id):
                call = calls.popleft()
                call.result, call.is_error = parts.of_result(result), is_error
            else:
                found.append(Step("user", ["[The result of a tool]", *parts.of_result(result)]))
            answer = None
        if role == "tool" or (results and not text.blocks(body, "tool_result")):
            continue
        step = Step(role, parts.of_body(body), _name(body.get("name")))
        asked = _calls_of(body) if role == "assistant" else []
        # One answer is often stored as several messages.
        if answer and role == "assistant" and (asked or answer.calls):
            answer.parts += step.parts
            step = answer
        else:
            found.append(step)
        if not step.calls:  # providers use ids again, and a result is for the latest use
            waiting.update({given.id: deque() for given, _ in asked})
        for given, is_custom in asked:
            step.calls.append(_call(given, is_custom, used))
            waiting.setdefault(given.id, deque()).append(step.calls[-1])
        answer = step if role == "assistant" else None
    return found


def _name(given: object) -> str:
    return _NOT_IN_A_NAME.sub("_", given[:64]) if isinstance(given, str) else ""


def _calls_of(body: Body) -> list[tuple[text.ToolCall, bool]]:
    """Each with whether it is a custom tool's. LangChain has a call both listed and as a block."""
    listed = text.tool_calls(body | {"content": None})
    ids = {call.id for call in listed}
    inline = [call for call in text.tool_calls(body)[len(listed) :] if call.id not in ids]
    custom = {
        str(call.get("id")) for call in text.objects(body, "tool_calls") if call.get("custom")
    }
    return [(call, call.id in custom) for call in listed + inline]


def _call(given: text.ToolCall, is_custom: bool, used: set[str]) -> Call:
    call_id = given.id
    if call_id in used or not _CALL_ID.fullmatch(call_id):
        # The same each time, so that a vendor's cache of the prompt still fits.
        call_id = f"call_{sha256(values.dumps([call_id, len(used)])).hexdigest()[:24]}"
    used.add(call_id)
    value = given.arguments
    if isinstance(value, str) and not is_custom:
        try:
            value = values.loads(value or "{}")
        except ValueError:
            value = given.arguments
    fields = value if isinstance(value, dict) else {} if value is None else {"input": value}
    is_as_given = fields is value and isinstance(given.arguments, str) and given.arguments
    return Call(
        call_id,
        _name(given.name) or "unknown",
        values.scrubbed(fields),
        values.scrub(given.arguments) if is_as_given else parts.as_json(fields),
        values.scrub(value) if is_custom and isinstance(value, str) else None,
        ["[No result was recorded for this call]"],
    )
