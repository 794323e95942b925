"""What one of pi's entries says, and what its model call took."""

import re
from typing import Any

from namzu_store.dialects import bodies, foreign, text
from namzu_store.format import spend
from namzu_store.format.spend import Spend
from namzu_store.model import Body
from namzu_store.transfer.importers.events import Message

Entry = dict[str, Any]

ROLES = ("user", "assistant", "toolResult", "bashExecution", "custom", "hookMessage")

_SKILL = re.compile(r'<skill name="([^"]+)" location="[^"]+">\n.*?\n</skill>(?=\n\n|\Z)', re.S)
_FILES = re.compile(r'(?:<file name="[^"\n]+">.*?</file>\n)+', re.S)


def fields(entry: Entry) -> dict[str, Any]:
    """Of the entry's message. Other kinds of entry have none."""
    message = entry.get("message")
    return message if entry.get("type") == "message" and isinstance(message, dict) else {}


def of_entry(entry: Entry, key: str, at: str) -> list[Message]:
    message = fields(entry)
    match message.get("role", entry.get("type")):
        case "user":
            return _prompt(_content(message.get("content")), key, at)
        case "assistant":
            body = _answer(message.get("content"))
            return [Message(key, at, body)] if body["content"] or len(body) > 2 else []
        case "toolResult":
            return [Message(key, at, _result(message))]
        case "bashExecution":
            added = _shell_command(message)
        case "custom" | "hookMessage":
            added = _content(message.get("content"))
        case "custom_message":
            added = _content(entry.get("content"))
        case "branch_summary":
            added = text.words(entry.get("summary"))
        case _:
            return []
    return [Message(key, at, {"role": "user", "content": added}, is_context=True)] if added else []


def _content(given: object) -> Any:
    """Plain text, unless there is more than that."""
    blocks = given if isinstance(given, list) else [given]
    is_plain = all(foreign.text(block, "type") in ("text", None) for block in blocks)
    return text.words(blocks) if is_plain else blocks


def _prompt(content: Any, key: str, at: str) -> list[Message]:
    """pi puts a skill's text, or the files named with `@`, before what was typed."""
    first, *rest = content if isinstance(content, list) else [content]
    typed = first if isinstance(first, str) else text.words(first)
    if wrapper := _SKILL.match(typed):
        typed = f"/skill:{wrapper[1]} {typed[wrapper.end() :].strip()}".strip()
    elif wrapper := _FILES.match(typed):
        typed = typed[wrapper.end() :]
    if not (wrapper and typed):
        return [Message(key, at, {"role": "user", "content": content}, is_prompt=True)]
    content = [{"type": "text", "text": typed}, *rest] if rest else typed
    return [
        Message(key, at, {"role": "user", "content": content}, is_prompt=True),
        Message(f"{key}/context", at, {"role": "user", "content": wrapper[0]}, is_context=True),
    ]


def _answer(content: Any) -> Body:
    said, thoughts, calls = [], [], []
    for block in content if isinstance(content, list) else [content]:
        kind = foreign.text(block, "type")
        if kind == "toolCall":
            call_id, name = foreign.text(block, "id") or "", foreign.name(block, "name") or ""
            calls.append(bodies.tool_call(call_id, name, block.get("arguments")))
        elif kind != "thinking":
            said.append(block)
        elif thought := text.words(block.get("thinking")):
            thoughts.append({"type": "thinking", "text": thought})
    more = {"reasoning": thoughts, "toolCalls": calls}
    return {"role": "assistant", "content": _content(said)} | {k: v for k, v in more.items() if v}


def _result(message: dict[str, Any]) -> Body:
    return {
        "role": "tool",
        "content": _content(message.get("content")),
        "toolCallId": foreign.text(message, "toolCallId") or "",
        "isError": message.get("isError") is True,
    }


def _shell_command(message: dict[str, Any]) -> str:
    """One that the person ran with `!`."""
    lines = [f"! {text.words(message.get('command'))}", text.words(message.get("output")).rstrip()]
    if message.get("cancelled") is True:
        lines.append("(cancelled)")
    elif code := foreign.count(message, "exitCode"):
        lines.append(f"(exit code {code})")
    return "\n".join(filter(None, lines))


def spent(usage: object) -> Spend:
    """`input` leaves out the cache's tokens. The cost is 0 for a model that pi has no price for."""
    cached, written = foreign.count(usage, "cacheRead"), foreign.count(usage, "cacheWrite")
    prices = usage.get("cost") if isinstance(usage, dict) else None
    cost = foreign.number(prices.get("total")) if isinstance(prices, dict) else None
    prompt = foreign.count(usage, "input") + cached + written
    return spend.of_call(prompt, foreign.count(usage, "output"), cached, written, cost=cost or None)
