"""Parts what a person typed from what Codex or an editor sent in the same `user` message."""

import re
from typing import Any

from namzu_store.dialects import foreign

_ELEMENT = re.compile(
    r"\s*<(environment_context|user_instructions|INSTRUCTIONS|turn_aborted|user_shell_command|skill"
    r"|user_action|subagent_notification|agent_message_board_notification|recommended_plugins"
    r"|goal_context|hook_prompt|codex_internal_context|external_\w+)(?=[\s>])"
)
_WHOLE_BLOCK = re.compile(
    r"\s*(?:# AGENTS\.md instructions|</?image(?: name=[^\n]*)?>\s*$"
    r"|Warning: (?:apply_patch was requested via|The maximum number of unified exec processes"
    r"|Your account was flagged for potentially high-risk))"
)
_REQUEST = re.compile(r"^## My request(?: for Codex)?:\s*", re.M)
_MOST_ELEMENTS = 16  # each may read the whole text


def split(item: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """The content blocks of a message, as (added, typed)."""
    content = item.get("content")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    added, typed = list[Any](), list[Any]()
    for block, is_labelled in zip(blocks, _labelled_as_added(item, len(blocks)), strict=True):
        said = block.get("text") if isinstance(block, dict) else None
        if not isinstance(said, str):
            (added if is_labelled else typed).append(block)
            continue
        start = len(said) if is_labelled else _typing_starts(said)
        if start == 0:
            typed.append(block)
        elif not said[start:].strip():
            added.append(block)
        else:
            added.append(block | {"text": said[:start]})
            typed.append(block | {"text": said[start:].strip()})
    return added, typed


def _labelled_as_added(item: dict[str, Any], blocks: int) -> list[bool]:
    """New releases label each block, as `user.text` or `environments.environment_context`."""
    notes = item.get("internal_chat_message_metadata_passthrough")
    labels = notes.get("content_item_kinds") if isinstance(notes, dict) else None
    if not isinstance(labels, list) or len(labels) != blocks:
        return [False] * blocks
    names = [foreign.text(label) or "" for label in labels]
    return ["." in name and not name.startswith("user.") for name in names]


def _typing_starts(said: str) -> int:
    if _WHOLE_BLOCK.match(said):
        return len(said)
    start = 0
    for _ in range(_MOST_ELEMENTS):
        if not (opened := _ELEMENT.match(said, start)):
            break
        end = said.rfind(closing := f"</{opened[1]}>", start)
        start = end + len(closing) if end >= 0 else len(said)
    if said[start:].lstrip().startswith(("#", "<")):  # as every editor's wrapper does
        for request in _REQUEST.finditer(said, start):  # the last, since a selection may hold one
            start = request.end()
    return start
