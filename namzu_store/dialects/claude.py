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
_WRAPPER = re.compile(r"\s*<(ide_\w+|system-reminder)>")
_COMMAND = re.compile(r"\s*<command-(name|message)>")
_LOCAL_COMMANDS = frozenset({
    "add-dir", "agents", "bug", "cd", "clear", "color", "compact", "config", "context", "copy",
    "cost", "doctor", "effort", "exit", "export", "fast", "feedback", "help", "hooks", "ide",
    "login", "logout", "mcp", "memory", "model", "output-style", "permissions", "plugin", "rename",
    "resume", "rewind", "sandbox", "status", "tag", "tasks", "theme", "usage", "vim",
})  # fmt: skip
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_BILLED_APART = ("advisor_message", "compaction")
_TITLE_FIELDS = {"summary": "summary", "ai-title": "ai_title", "custom-title": "custom_title"}


class Attachment(msgspec.Struct, rename="camel", gc=False):
    """Only what a queued prompt has, since the others are large."""

    type: Any = None
    prompt: Any = None
    command_mode: Any = None
    is_meta: Any = False
    origin: Any = None


class Line(msgspec.Struct, rename="camel", gc=False):
    """The format is no contract, so few fields have a type that a line must keep to."""

    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | msgspec.UnsetType | None = msgspec.UNSET
    timestamp: Any = None
    cwd: Any = None
    session_id: Any = None
    message: Any = None
    subtype: Any = None
    is_sidechain: Any = False
    is_meta: Any = False
    is_compact_summary: Any = False
    forked_from: Any = None
    compact_metadata: Any = None
    summary: Any = None
    ai_title: Any = None
    custom_title: Any = None
    leaf_uuid: Any = None
    git_branch: Any = None
    team_name: Any = None
    is_api_error_message: Any = False
    attachment: Attachment | str | None = None
    operation: Any = None
    content: Any = None
    total_cost: Any = msgspec.field(default=None, name="totalCostUSD")
    model_usage: Any = None
    start_time: Any = None
    has_unknown_model_cost: Any = False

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
        kind = block.get("type") if type(block) is dict else None
        if kind in _CALL_BLOCKS and isinstance(block.get("id"), str):
            calls.append(tool_call(block["id"], str(block.get("name")), block.get("input")))
        elif not _is_result(block):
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


def is_own_notice(message: dict[str, Any]) -> bool:
    """Claude Code wrote this answer itself, for example to say that the API refused the call."""
    return message.get("model") == "<synthetic>"


def is_interruption(line: Line) -> bool:
    """Whether a user's line says that the person stopped the turn."""
    said = (foreign.text(block, "text") or "" for block in blocks_of(line.message))
    return any(text.startswith("[Request interrupted by user") for text in said)


def model_of(message: dict[str, Any]) -> str | None:
    return None if is_own_notice(message) else foreign.name(message, "model")


def _is_result(block: Any) -> bool:
    return (
        type(block) is dict
        and isinstance(block.get("tool_use_id"), str)
        and str(block.get("type")).endswith("tool_result")
    )


def _result(block: dict[str, Any]) -> Body:
    content = block.get("content")
    result = {"role": "tool", "content": content, "toolCallId": block["tool_use_id"]}
    if isinstance(content, dict):  # a hosted tool's
        has_failed = str(content.get("type")).endswith("_error") or content.get("return_code")
    else:
        has_failed = isinstance(content, str) and content.startswith("<tool_use_error>")
    return result | {"isError": True} if block.get("is_error") or has_failed else result


def hosted_results(blocks: list[Any]) -> list[Body]:
    """The results that stand in an answer itself, of tools that the provider ran."""
    return [_result(block) for block in blocks if _is_result(block)]


def _tagged(text: str, tag: str) -> str:
    inside, closed, _ = text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")
    return inside.strip() if closed else ""


def _command(text: str) -> str | None:
    """A slash command as it was typed, unless it is one that the model is not asked to act on."""
    opening = _COMMAND.match(text)
    if opening is None:
        return None
    name, given = _tagged(text, "command-name").removeprefix("/"), _tagged(text, "command-args")
    # Those for the model are written with their message first.
    if not name or name in _LOCAL_COMMANDS or not (opening[1] == "message" or given):
        return None
    return f"/{name} {given}".rstrip()


def _unwrapped(text: str) -> tuple[str, str]:
    """What the person typed, and what an editor or the tool put around it."""
    start, end = 0, len(text.rstrip())
    while (tag := _WRAPPER.match(text, start)) and (at := text.find(f"</{tag[1]}>", start)) >= 0:
        start = at + len(f"</{tag[1]}>")
    closing = text.rfind("</", start, end) if text.endswith(">", start, end) else -1
    if closing >= 0 and _WRAPPER.fullmatch(opening := f"<{text[closing + 2 : end]}"):
        end = at if (at := text.rfind(f"\n{opening}", start)) >= 0 else end
    around = (text[:start] + text[end:]).strip()
    typed = text[start:end].strip() if around else text
    return ("", text) if _ADDED_BY_THE_TOOL.match(typed) else (typed, around)


def user_bodies(line: Line) -> list[tuple[Body, bool]]:
    """Tool results, the prompt and text that the tool added, each with whether it is the prompt."""
    blocks = blocks_of(line.message)
    bodies = [(_result(block), False) for block in blocks if _is_result(block)]
    if len(bodies) == len(blocks):
        return bodies
    is_typed = not (bodies or line.is_meta or line.is_compact_summary)
    added, said = list[Any](), list[Any]()
    for block in blocks:
        text = block.get("text") if _is(block, "text") else None
        if not (is_typed and isinstance(text, str)):
            if not _is_result(block):
                (said if is_typed else added).append(block)
            continue
        if command := _command(text):
            # Beside other blocks, the first release made a message of the markup.
            typed, around = command, text if len(blocks) > 1 else ""
        else:
            typed, around = _unwrapped(text)
        said += [block | {"text": typed}] if typed or not around else []
        added += [block | {"text": around}] if around else []
    for part, is_prompt in ((said, True), (added, False)):
        if part:
            bodies.append(({"role": "user", "content": _content(part)}, is_prompt))
    return bodies


class Usage(NamedTuple):
    prompt: int = 0
    completion: int = 0
    tokens: int = 0
    cached: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


def calls_of(call: str, message: dict[str, Any]) -> list[tuple[str, str | None, Usage]]:
    """The id, model and usage of an answer's call, and of those that its usage leaves out."""
    usage, model = message.get("usage"), model_of(message)
    if not usage and not is_own_notice(message):
        return []  # what it took is unknown, which is not nothing
    calls = [(call, model, _usage(usage))]
    steps = usage.get("iterations") if isinstance(usage, dict) else None
    for number, step in enumerate(steps if isinstance(steps, list) else ()):
        if isinstance(step, dict) and step.get("type") in _BILLED_APART:
            calls.append((f"{call}/{number}", model_of(step) or model, _usage(step)))
    return calls


def _usage(usage: object) -> Usage:
    """`input_tokens` leaves out cache reads and writes, and our prompt tokens include them."""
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
