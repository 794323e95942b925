"""What the content blocks of Cline's messages say, as bodies in our shape."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from namzu_store import values
from namzu_store.dialects import bodies, foreign
from namzu_store.model import Body

Block = dict[str, Any]

KNOWN = (
    "text", "thinking", "redacted_thinking", "image", "media", "file", "tool_use", "tool_result",
)  # fmt: skip

_OPENING = re.compile(r"<(user_input|user_command)\b([^<>]*)>")
_NOTICE = re.compile(r"\s*<mode_notice>[^<]*</mode_notice>\s*")
_SENT_BY_CLINE = "[TASK RESUMPTION]", "The user approved switching to act mode."
_TEAM_PREAMBLE = "spawn a team of agents for the following task:"


class Piece(NamedTuple):
    """One of our messages. `name` tells it from the others that one of Cline's makes."""

    name: str
    kind: Literal["prompt", "context", "answer", "result"]
    body: Body


def of(message: object) -> list[Block]:
    content = message.get("content") if isinstance(message, dict) else None
    listed = content if isinstance(content, list) else [content]
    as_blocks = ({"type": "text", "text": item} if type(item) is str else item for item in listed)
    return [block for block in as_blocks if isinstance(block, dict)]


def time_of(message: object) -> object:
    given = message.get("ts") if isinstance(message, dict) else None
    return int(given) if isinstance(given, str) and re.fullmatch("[0-9]{1,15}", given) else given


def said(block: Block) -> str:
    """Whatever the block's type, since one that is new to us may hold a person's words."""
    words = block.get("text")
    return words if isinstance(words, str) else ""


def pieces(message: Block) -> Iterator[Piece]:
    blocks = of(message)
    for block in blocks:
        if block.get("type") == "tool_result":
            call_id = foreign.name(block, "tool_use_id") or "unknown"
            yield Piece(f"result {call_id}", "result", _result(block, call_id))
    others = [block for block in blocks if block.get("type") != "tool_result"]
    if message.get("role") == "assistant":
        yield Piece("", "answer", _answer(others))
    else:
        yield from _user(others, is_notice=_is_notice(message.get("metadata")))


def _content(words: list[str], blocks: list[Block]) -> str | list[Block]:
    joined = "\n\n".join(filter(None, words))
    media = [block for block in blocks if block.get("type") in ("image", "media")]
    return [{"type": "text", "text": joined}] * bool(joined) + media if media else joined


def _answer(blocks: list[Block]) -> Body:
    body: Body = {"role": "assistant", "content": _content(list(map(said, blocks)), blocks)}
    thoughts = [block.get("thinking") for block in blocks if block.get("type") == "thinking"]
    if reasoning := [{"type": "thinking", "text": t} for t in thoughts if t and type(t) is str]:
        body["reasoning"] = reasoning
    if calls := [block for block in blocks if block.get("type") == "tool_use"]:
        body["toolCalls"] = [
            bodies.tool_call(
                foreign.name(call, "id") or "unknown",
                foreign.name(call, "name") or "unknown",
                call.get("input"),
            )
            for call in calls
        ]
    return body


def _is_notice(metadata: object) -> bool:
    """Reminders, summaries and the like, which Cline sends in the user's name."""
    if not isinstance(metadata, dict):
        return False
    kind = foreign.text(metadata, "kind") or ""
    return (
        metadata.get("displayRole") in ("system", "status", "error")
        or metadata.get("userRunSpan") == 0
        or bool(re.search("compaction|_notice$|_reminder$", kind))
    )


def _unwrapped(words: str) -> tuple[str, str]:
    """What the person typed, and what Cline put around it."""
    opening = _OPENING.search(words)
    end = words.rfind(f"</{opening[1]}>") if opening else -1
    if opening is None or end < opening.end():
        return words, ""
    typed, added = words[opening.end() : end], [words[: opening.start()]]
    if notice := _NOTICE.match(typed):
        typed, added = typed[notice.end() :], [*added, notice[0]]
    if slash := re.search(r'slash="([^"]+)"', opening[2]):
        typed = f"/{slash[1]} {typed.strip().removeprefix(_TEAM_PREAMBLE).strip()}".strip()
    elif typed.startswith("<user_command") and "<user_command" not in typed[1:]:
        typed, around = _unwrapped(typed)
        added.append(around)
    added.append(words[end + len(f"</{opening[1]}>") :])
    return typed, "\n\n".join(filter(None, map(str.strip, added)))


def _user(blocks: list[Block], *, is_notice: bool) -> Iterator[Piece]:
    texts = [_unwrapped(said(block)) for block in blocks]
    typed, added = [pair[0] for pair in texts], [pair[1] for pair in texts]
    for block in blocks:
        if block.get("type") == "file":
            added += [part for key in ("path", "content") if type(part := block.get(key)) is str]
    is_notice |= any(words.startswith(_SENT_BY_CLINE) for words in typed)
    if content := _content(typed, blocks):
        yield Piece("", "context" if is_notice else "prompt", {"role": "user", "content": content})
    if context := _content(added, []):
        yield Piece("context", "context", {"role": "user", "content": context})


def _outcomes(content: object) -> list[Block]:
    """A tool gives one outcome or a list of them, as JSON or as JSON in a string."""
    if isinstance(content, str) and content[:1] in ("{", "["):
        try:
            content = values.loads(content)
        except ValueError:
            return []
    listed = content if isinstance(content, list) else [content]
    return [item for item in listed if isinstance(item, dict) and "success" in item]


def _result(block: Block, call_id: str) -> Body:
    content = block.get("content")
    outcomes = _outcomes(content)
    has_failed = block.get("is_error") is True or any(item["success"] is False for item in outcomes)
    texts = [item.get(key) or "" for item in outcomes for key in ("result", "error")]
    is_plain = all(item.keys() <= {"query", "result", "error", "success"} for item in outcomes)
    if len(outcomes) > 1:
        texts = [item.get(key) or "" for item in outcomes for key in ("query", "result", "error")]
    is_whole = not isinstance(content, list) or len(content) == len(outcomes)
    if outcomes and is_plain and is_whole and all(type(part) is str for part in texts):
        content = "\n".join(filter(None, texts))
    elif not isinstance(content, str | list | None):
        content = values.dumps(content).decode()
    return {"role": "tool", "toolCallId": call_id, "content": content, "isError": has_failed}
