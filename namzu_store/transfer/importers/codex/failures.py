"""Tells that a tool call failed. A result has no flag for it, but its text or an event says so."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from namzu_store import values
from namzu_store.dialects import foreign, text

_FAILED = ("failed", "declined", "incomplete", "denied")
_HEADER_LENGTH = 600
# What Codex puts above a command's own output.
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Total output lines):? [^\n]*\n)*"
)
_VERDICT = re.compile(
    r"(?:Exit code:|Process exited with code) -?[1-9]|Script (?:failed|terminated)\b"
    r"|aborted(?: by user|$)|failed in sandbox|execution error:|command timed out"
    r"|unsupported (?:custom tool )?call|failed to parse function arguments"
    r"|apply_patch verification failed|patch rejected|(?:exec command )?rejected by user"
    r"|(?:exec_command|write_stdin|collab \w+) failed|unable to (?:locate|read|process) image"
    r"|tool call error:|user (?:rejected|cancelled) MCP"
)


def in_result(item: Mapping[str, Any]) -> bool:
    """For a tool's output, or a hosted call, which holds its own."""
    output = item.get("output")
    if _flagged(item) or _flagged(output):
        return True
    said = text.words(output[:1] if isinstance(output, list) else output)
    header = _HEADER.match(said, 0, _HEADER_LENGTH)
    if header and _VERDICT.match(said, header.end()):
        return True
    if said.startswith("{") and ('"exit_code"' in said or '"isError"' in said):
        with suppress(ValueError):
            wrapped = values.loads(said)
            return wrapped.get("isError") is True or _flagged(wrapped.get("metadata"))
    return False


def call_in_event(event: dict[str, Any]) -> str | None:
    """The id of the call that an event says has failed. It comes before the call's output."""
    if isinstance(item := event.get("item"), dict):
        event, call_id = item, foreign.text(item, "id")
    else:
        call_id = foreign.text(event, "call_id")
    result = event.get("result")
    in_mcp = isinstance(result, dict) and (
        "Err" in result or _flagged(result) or _flagged(result.get("Ok"))
    )
    return call_id if in_mcp or _flagged(event) else None


def _flagged(holder: object) -> bool:
    return isinstance(holder, Mapping) and (
        holder.get("status") in _FAILED
        or holder.get("success") is False
        or holder.get("isError") is True
        or holder.get("exit_code") not in (None, 0, "0")
    )
