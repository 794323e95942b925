"""What a message body says: its words, its tool calls, and a title made from it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from namzu_store import values
from namzu_store.model import Body

TITLE_LENGTH = 80
MAX_TITLE = 1000
COLOUR_PATTERN = r"\x1b(?:\[[0-?]*[@-~]|\(B)"

BINARY_BLOCKS = frozenset({
    "image", "image_url", "input_image", "audio", "input_audio", "video", "file", "input_file",
    "document", "redacted_thinking", "image_generation_call",
})  # fmt: skip
TEXT_BLOCKS = ("text", "input_text", "output_text")
REASONING_BLOCKS = frozenset({"thinking", "reasoning"})
_NOT_WORDS = frozenset({
    "type", "id", "tool_use_id", "signature", "encrypted_content", "cache_control", "base64",
    "media_type", "mediaType", "mime_type", "mimeType",
})  # fmt: skip
_HOLDS_NO_TEXT = frozenset({
    "role", "type", "id", "name", "model", "source", "status", "phase", "usage", "timestamp",
    "reasoning", "stop_reason", "isError",
})  # fmt: skip


class ToolCall(NamedTuple):
    id: str
    name: str | None
    arguments: Any


def words(value: Any, *, keys: bool = False) -> str:
    """The text in any JSON value, without images and other encoded bytes."""
    said = value if type(value) is str else "\n".join(_strings(value, keys))
    return re.sub(r";base64,[A-Za-z0-9+/=]*", "", said) if ";base64," in said else said


def _strings(value: Any, keys: bool) -> Iterator[str]:
    pending: list[tuple[str, Any]] = [("", value)]
    while pending:
        prefix, item = pending.pop()
        if isinstance(item, str):
            yield prefix + item
        elif isinstance(item, list):
            pending += [(prefix, part) for part in reversed(item)]
        elif isinstance(item, dict):
            pending += reversed(_fields(item, keys))
        elif keys and item is not None:
            yield prefix + str(item)


def _fields(item: dict[str, Any], keys: bool) -> list[tuple[str, Any]]:
    kind = item.get("type")
    if isinstance(kind, str) and kind in BINARY_BLOCKS:
        if not keys:
            source = item.get("source")
            is_text = isinstance(source, dict) and source.get("type") == "text"
            return [("", item["source"].get("data"))] if is_text else []
        item = {key: part for key, part in item.items() if key not in ("data", "source")}
    if keys:
        return [(key + ": ", part) for key, part in item.items()]
    if kind in TEXT_BLOCKS:
        return [("", item.get("text"))]
    if isinstance(kind, str) and kind in REASONING_BLOCKS:
        item = _unencrypted(item)
    return [("", part) for key, part in item.items() if key not in _NOT_WORDS]


def _unencrypted(block: Any) -> Any:
    return block | {"encrypted": None, "status": None} if isinstance(block, dict) else block


def reasoning(body: Body) -> str:
    """The words of the `reasoning` beside a body's content."""
    given = body.get("reasoning")
    if given is None:
        return ""
    return words([_unencrypted(block) for block in (given if type(given) is list else [given])])


def beside_content(body: Body) -> str:
    """What an answer says outside its content: a refusal, or the transcript of its speech."""
    said = body.get("refusal")
    if body.get("stop_reason") == "refusal":
        said = _field(body.get("stop_details"), "explanation") or "[refusal]"
    said = said or _field(body.get("audio"), "transcript")
    return said if type(said) is str and body.get("role") == "assistant" else ""


def _field(holder: object, key: str) -> Any:
    return holder.get(key) if isinstance(holder, dict) else None


def objects(body: Body, field: str) -> list[dict[str, Any]]:
    listed = body.get(field)
    return [item for item in listed if isinstance(item, dict)] if type(listed) is list else []


def with_commentary(body: Body) -> str | None:
    """All of an answer's `textParts`, of which its content has only the final ones.

    None if it has none, or if the content was rewritten: the parts then hold what was removed.
    """
    parts = [part for part in objects(body, "textParts") if type(part.get("text")) is str]
    final = [part for part in parts if part.get("phase") == "final_answer"] or parts
    if not parts or body.get("content") not in (None, "\n\n".join(part["text"] for part in final)):
        return None
    return words("\n\n".join(part["text"] for part in parts))


def attachments(body: Body) -> list[tuple[str, str]]:
    """The (kind, name) of each of the `attachments` beside a body's content."""
    found = []
    for item in objects(body, "attachments"):
        kind, name = item.get("kind" if item.get("type") == "stored" else "type"), item.get("name")
        found.append((kind if type(kind) is str else "image", name if type(name) is str else ""))
    return found


def tool_calls(body: Body) -> list[ToolCall]:
    """The calls of an assistant message, in the format's spelling, OpenAI's or Anthropic's."""
    calls = []
    listed = body.get("toolCalls") or body.get("tool_calls")
    for call in listed if isinstance(listed, list) else ():
        if isinstance(call, dict) and isinstance(call.get("id"), str):
            function = call.get("function") or call.get("custom")
            named = function if isinstance(function, dict) else call
            given = named.get("arguments", named.get("input", call.get("args")))
            calls.append(_call(call["id"], named, given))
    if used := blocks(body, "tool_use"):
        listed_too = {call.id for call in calls}  # LangChain has Anthropic's calls in both places
        for block in used:
            if isinstance(block.get("id"), str) and block["id"] not in listed_too:
                calls.append(_call(block["id"], block, block.get("input")))
    return calls


def _call(call_id: str, named: dict[str, Any], arguments: Any) -> ToolCall:
    name = named.get("name")
    return ToolCall(call_id, name if isinstance(name, str) else None, arguments)


def blocks(body: Body, kind: str) -> list[dict[str, Any]]:
    content = body.get("content")
    if type(content) is not list:
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") == kind]


def tool_results(body: Body) -> list[tuple[str, Any, bool]]:
    """The (call id, result, is_error) of each call that a message answers."""
    call_id = body.get("toolCallId") or body.get("tool_call_id")
    if isinstance(call_id, str):
        has_failed = body.get("isError", body.get("is_error")) is True
        return [(call_id, body.get("content"), has_failed)]
    if type(body.get("content")) is str:
        return []
    return [
        (block["tool_use_id"], block.get("content"), block.get("is_error") is True)
        for block in blocks(body, "tool_result")
        if isinstance(block.get("tool_use_id"), str)
    ]


def is_prompt(body: Body) -> bool:
    return body.get("role") == "user" and not blocks(body, "tool_result")


def argument_words(arguments: Any) -> str:
    """Arguments come as JSON in a string, where an escaped newline would glue words together."""
    if isinstance(arguments, str):
        try:
            arguments = values.loads(arguments)
        except ValueError:
            return words(arguments)
    if type(arguments) is dict and "type" not in arguments:
        flat = [f"{key}: {part}" for key, part in arguments.items() if type(part) is str]
        if len(flat) == len(arguments):  # the usual case, several times faster
            return words("\n".join(flat))
    return words(arguments, keys=True)


def spoken(body: Body) -> tuple[str, str]:
    """A body's (reasoning, text of its content), with a mark for each block that is no text."""
    content = body.get("content")
    if not isinstance(content, list):
        content = words(content, keys=True)
        aside = beside_content(body) if len(body) > 2 or not content else ""
        return reasoning(body), f"{content}\n{aside}" if content and aside else content or aside
    thought, said = [reasoning(body)], []
    for block in content:
        kind = str(block.get("type")) if isinstance(block, dict) else "text"
        if kind in REASONING_BLOCKS:
            thought.append(words(block))
        elif kind in BINARY_BLOCKS:
            said.append(words(block) or f"[{kind}]")
        elif kind not in ("tool_use", "tool_result"):
            said.append(words(block))
    return "\n".join(filter(None, thought)), "\n".join(filter(None, [*said, beside_content(body)]))


def displayed(body: Body) -> tuple[str, str]:
    """A body's (reasoning, text) for a transcript: commentary and attachments too."""
    thought, said = spoken(body)
    marks = [f"[{kind}: {name}]" if name else f"[{kind}]" for kind, name in attachments(body)]
    return thought, "\n".join(filter(None, [with_commentary(body) or said, *marks]))


def unread(body: Body) -> list[str]:
    """The fields that hold something, of a body in which we find nothing to show."""
    if any(displayed(body)) or tool_calls(body) or tool_results(body):
        return []
    content = body.get("content")
    odd = [block for block in content if not _is_blank(block)] if type(content) is list else None
    return [
        key for key, it in (body | {"content": odd}).items() if it and key not in _HOLDS_NO_TEXT
    ]


def _is_blank(block: Any) -> bool:
    """Of a block with no words: whether it is known to have none, as encrypted reasoning is."""
    kind = str(_field(block, "type"))
    is_encrypted = kind in REASONING_BLOCKS or _field(block, "encrypted_content")
    return bool(
        not block or is_encrypted or kind == "item_reference" or _field(block, "text") == ""
    )


def one_line(text: str, limit: int) -> str:
    whole = (re.sub(COLOUR_PATTERN, "", text) if "\x1b" in text else text).strip()
    if len(whole) <= limit and whole.isprintable() and "  " not in whole:
        return whole
    start = whole[: limit * 4]
    flat = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", start).split())
    is_all = len(flat) <= limit and len(start) == len(whole)
    return flat if is_all or not flat else flat[: limit - 1].rstrip() + "…"


def title_of(body: Body) -> str | None:
    return one_line(words(body.get("content")) or spoken(body)[1], TITLE_LENGTH) or None
