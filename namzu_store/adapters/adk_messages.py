"""An ADK event as readable messages, with its model call's usage."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from google.adk.events import Event
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic_core import to_json

from namzu_store.adapters import ReadableMessage
from namzu_store.adapters.adk_state import Json
from namzu_store.dialects import foreign, google

CONFIRMATION, CREDENTIAL = "adk_request_confirmation", "adk_request_credential"
"""Calls by which ADK asks a person. No model makes or sees them."""

_RESTORED = "__adk_internal_restored_event"
_FROM_URL = str.maketrans("-_", "+/")


def _text_of(value: object) -> str:
    if isinstance(value, str):
        return value
    return to_json(value, bytes_mode="base64", serialize_unknown=True).decode()


def _plain(part: google.Part) -> google.Part:
    if code := part.get("executableCode"):
        return {"text": f"\n```\n{code.get('code', '')}\n```\n"}
    if ran := part.get("codeExecutionResult"):
        return {"text": f"\n```\n{ran.get('output') or ran.get('outcome', '')}\n```\n"}
    if "data" in (blob := part.get("inlineData", {})):
        return {"inlineData": blob | {"data": blob["data"].translate(_FROM_URL)}}
    return part


def parts_of(content: types.Content | None) -> list[google.Part]:
    dumped = content.model_dump_json(by_alias=True, exclude_none=True) if content else "{}"
    return list(map(_plain, google.parts(json.loads(dumped).get("parts"))))


def _result(given: Json) -> Json:
    """Tools have no one way to say that they failed. These are ADK's, its manual's and MCP's."""
    response = given.get("response", {})
    failed = response.get("error") or response.get("status") == "error" or response.get("isError")
    is_wrapped = response.keys() in ({"result"}, {"output"}, {"error"})
    said = _text_of(next(iter(response.values())) if is_wrapped else response)
    plain = given | {"response": {"output": said}, "parts": [*map(_plain, given.get("parts", ()))]}
    return google.result({"functionResponse": plain}, failed=bool(failed))


def _bodies(event: Event) -> list[Json]:
    held = event.actions.requested_tool_confirmations  # their results only say that they wait
    results, said = [], []
    for part in parts_of(event.content):
        tool = part.get("functionCall") or part.get("functionResponse") or {}
        if tool.get("name") in (CONFIRMATION, CREDENTIAL):
            continue
        if not google.is_response(part):
            said.append(part)
        elif tool.get("id") not in held:
            results.append(_result(tool))
    heard = event.input_transcription or event.output_transcription
    if not event.content and heard and heard.text:
        said = [{"text": heard.text}]
    elif not event.content and event.output is not None:
        said = [{"text": _text_of(event.output)}]
    if not said:
        return results
    if event.author == "user" or (event.content and event.content.role == "user"):
        return [*results, google.user(said)]
    return [*results, google.answer(said) | ({"name": event.author} if event.author else {})]


def is_inherited(event: Event) -> bool:
    """Whether ADK copied it from a saved session."""
    return bool((event.custom_metadata or {}).get(_RESTORED))


def messages(event: Event) -> list[ReadableMessage]:
    """Without usage."""
    bodies = _bodies(event)
    is_prompt = event.author == "user" and not event.get_function_responses()
    return [
        ReadableMessage(
            body,
            f"{event.id}/{number}" if number else event.id,
            _model(event),
            is_prompt=is_prompt,
            inherited=is_inherited(event),
        )
        for number, body in enumerate(bodies)
    ]


def _model(response: LlmResponse) -> str | None:
    return foreign.name(vars(response), "model_version")


def _tokens(response: LlmResponse) -> dict[str, int]:
    given = vars(response.usage_metadata) if response.usage_metadata else {}
    prompt, of_tools, output, cached, thoughts, total = (
        foreign.count(given, f"{name}_token_count")
        for name in (
            "prompt", "tool_use_prompt", "candidates", "cached_content", "thoughts", "total"
        )
    )  # fmt: skip
    prompt += of_tools
    used = google.usage(prompt, output, cached, thoughts, total or prompt + output + thoughts)
    written = foreign.count(vars(response), "cache_creation_token_count")
    return {
        "prompt_tokens": used.prompt,
        "completion_tokens": used.completion,
        "cached_tokens": used.cached,
        "cache_write_tokens": min(written, used.prompt - used.cached),
        "reasoning_tokens": used.reasoning,
    }


def _same_call(event: Event, before: Iterable[Event]) -> list[Event]:
    """The earlier events with usage of the same model call, newest first.

    No field names a call, but ADK makes its events as shallow copies of one.
    """
    found = []
    for other in before:
        if other.invocation_id != event.invocation_id:
            break
        if other.usage_metadata and (other.author, other.branch) == (event.author, event.branch):
            if other.node_info is not event.node_info:
                break
            found.append(other)
    return found


def usage_beyond(response: LlmResponse, earlier: Sequence[LlmResponse]) -> dict[str, Any] | None:
    """The arguments of `add_usage`. Each response of a call reports all that it has used so far."""
    counted = list(map(_tokens, earlier))
    more = {
        name: max(0, count - max((one[name] for one in counted), default=0))
        for name, count in _tokens(response).items()
    }
    model = _model(response) or "unknown"  # rather than the turn's, which may be another agent's
    return more | {"model": model} if any(more.values()) else None


def usage(event: Event, before: Iterable[Event]) -> dict[str, Any] | None:
    """`before` is the session's events, newest first."""
    if not event.usage_metadata or is_inherited(event):
        return None
    same = _same_call(event, before)
    at, call_id = datetime.fromtimestamp(event.timestamp, UTC), (same[-1] if same else event).id
    return (used := usage_beyond(event, same)) and used | {"at": at, "call_id": call_id}
