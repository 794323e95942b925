"""The lines of a Claude Code transcript, and the messages and usage in them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from namzu_store.dialects import foreign
from namzu_store.dialects.bodies import tool_call
from namzu_store.model import Body

_ADDED_BY_THE_TOOL = re.compile(
    r"\s*(<(command-|local-command-|ide_|system-reminder|bash-|task-notification|session-start-hook"
    r"|user-prompt-submit-hook|tick>|goal>)|\[Request interrupted by user)"
)
_TITLE_FIELDS = {"summary": "summary", "ai-title": "ai_title", "custom-title": "custom_title"}


class Line(msgspec.Struct, rename="camel", gc=False):
    """The format is no contract, so few fields have a type that a line must keep to."""

    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: Any = None
    cwd: Any = None
    session_id: Any = None
    message: Any = None
    subtype: Any = None
    is_sidechain: Any = False
    is_meta: Any = False
    is_compact_summary: Any = False
    forked_from: Any = None
    summary: Any = None
    ai_title: Any = None
    custom_title: Any = None
    total_cost: Any = msgspec.field(default=None, name="totalCostUSD")

    @property
    def speaks(self) -> bool:
        return self.type in ("user", "assistant")

    def title(self) -> tuple[int, str] | None:
        """With its rank: a title that the user chose outranks the tool's."""
        field = _TITLE_FIELDS.get(self.type or "")
        title = getattr(self, field) if field else None
        return (
            (list(_TITLE_FIELDS).index(self.type or ""), title) if isinstance(title, str) else None
        )


def lines_of(objects: list[Any]) -> list[Line]:
    """Without those that have not the shape of a line."""
    found = []
    for item in objects:
        with suppress(ValueError):
            found.append(msgspec.convert(item, Line))
    return found


def blocks_of(message: dict[str, Any]) -> list[Any]:
    content = message.get("content")
    if isinstance(content, list):
        return content
    return [] if content is None else [{"type": "text", "text": content}]


def _is(block: Any, kind: str) -> bool:
    return type(block) is dict and block.get("type") == kind


def _content(blocks: list[Any]) -> Any:
    if len(blocks) == 1 and _is(blocks[0], "text") and len(blocks[0]) == 2:
        return blocks[0].get("text", blocks)
    return blocks or None


def answer(blocks: list[Any], message: dict[str, Any]) -> Body:
    """An assistant's body from all the blocks of one answer."""
    said, calls = [], []
    for block in blocks:
        if _is(block, "tool_use") and isinstance(block.get("id"), str):
            calls.append(tool_call(block["id"], str(block.get("name")), block.get("input")))
        else:
            said.append(block)
    body: Body = {"role": "assistant", "content": _content(said)}
    if calls:
        body["toolCalls"] = calls
    body["source"] = {
        "type": "model",
        "model": model_of(message),
        "id": foreign.text(message, "id"),
    }
    return body


def model_of(message: dict[str, Any]) -> str | None:
    model = foreign.name(message, "model")
    return None if model == "<synthetic>" else model


def user_bodies(line: Line) -> list[tuple[Body, bool]]:
    """Tool results, text that the tool added and the prompt, each with whether it is the prompt."""
    results, added, said = [], [], []
    for block in blocks_of(line.message):
        if _is(block, "tool_result") and isinstance(block.get("tool_use_id"), str):
            result = {
                "role": "tool",
                "content": block.get("content"),
                "toolCallId": block["tool_use_id"],
            }
            results.append(result | {"isError": True} if block.get("is_error") else result)
        elif _is(block, "text") and _ADDED_BY_THE_TOOL.match(str(block.get("text"))[:200]):
            added.append(block)
        else:
            said.append(block)
    if results or line.is_meta or line.is_compact_summary:
        added, said = added + said, []
    bodies = [(result, False) for result in results]
    for blocks, is_prompt in ((said, True), (added, False)):
        if blocks:
            bodies.append(({"role": "user", "content": _content(blocks)}, is_prompt))
    return bodies


class Usage(NamedTuple):
    prompt: int = 0
    completion: int = 0
    tokens: int = 0
    cached: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


def usage_of(message: dict[str, Any]) -> Usage:
    """`input_tokens` leaves out cache reads and writes, and our prompt tokens include them."""
    usage = message.get("usage")
    cached = foreign.count(usage, "cache_read_input_tokens")
    written = foreign.count(usage, "cache_creation_input_tokens")
    prompt = foreign.count(usage, "input_tokens") + cached + written
    output = foreign.count(usage, "output_tokens")
    lifetimes = usage.get("cache_creation") if isinstance(usage, dict) else None
    for_an_hour = min(written, foreign.count(lifetimes, "ephemeral_1h_input_tokens"))
    return Usage(prompt, output, prompt + output, cached, written, for_an_hour)


class CallCounter:
    """Counts a model call once, though each line of its answer repeats its usage so far."""

    def __init__(self, counted: Mapping[str, Sequence[int]] | None = None) -> None:
        """Goes on from another counter's `counted`, in which the latest call is last."""
        fields = len(Usage._fields)  # the first release stored more, all of them zero
        self.counted = {call: Usage(*row[:fields]) for call, row in (counted or {}).items()}

    def add(self, call: str, usage: Usage) -> Usage:
        """The part of `usage` that was not counted yet."""
        before = after = self.counted.pop(call, Usage())
        if usage.completion >= before.completion:  # or else it is a copy of an earlier line
            after = Usage(*map(max, before, usage))
        self.counted[call] = after
        return Usage(*(now - then for now, then in zip(after, before, strict=True)))
