"""The lines of a chat of Qwen Code, and the messages in those that say something."""

import re
from collections.abc import Iterator
from typing import Any

from namzu_store.dialects import foreign, google
from namzu_store.model import Body
from namzu_store.transfer.importers.events import Message

Line = dict[str, Any]

OUTSIDE_THE_TREE = (
    "session_artifact_event", "session_artifact_snapshot", "session_sources_snapshot",
    "managed_session_header_v1", "managed_session_event_v1", "managed_session_commit_v1",
)  # fmt: skip
BOOKKEEPING = (
    "agent_launch_prompt", "agent_retry", "agent_session_ready", "at_command", "rewind",
    "attribution_snapshot", "background_task_completed", "branch_checkpoint",
    "file_history_snapshot", "goal_runtime", "goal_state", "goal_turn_end", "omni_recall",
    "parent_session", "session_model", "session_source", "user_text_elements",
)  # fmt: skip
_NOT_TYPED = ("notification", "cron", "goal_runtime")
_ADDED = re.compile(r"<(system-reminder|qwen:user-prompt-submit-context)>.*</\1>\s*\Z", re.S)


def payload(line: Line) -> Line:
    given = line.get("systemPayload")
    return given if isinstance(given, dict) else {}


def parts(message: object) -> list[google.Part]:
    return google.parts(message.get("parts")) if isinstance(message, dict) else []


def history(listed: object) -> list[Body]:
    """Of a compression, or of what a sub-agent takes over from its parent."""
    return [
        body
        for message in (listed if isinstance(listed, list) else ())
        for body in google.messages(
            parts(message), is_answer=foreign.text(message, "role") == "model"
        )
    ]


def said(key: str, at: str, line: Line, command: str | None) -> Iterator[Message]:
    """Results, the prompt, and what the program added to it or made of a slash `command`."""
    every, outcome = parts(line.get("message")), line.get("toolCallResult")
    failed = foreign.text(outcome, "status") in ("error", "cancelled")
    for place, part in enumerate(filter(google.is_response, every)):
        yield Message(f"{key}/{place}", at, google.result(part, failed=failed))
    given = [part for part in every if not google.is_response(part)]
    typed, added = google.typed_and_added(given, _ADDED.match)
    is_made = line.get("subtype") in _NOT_TYPED or line.get("externalInputKind") == "notification"
    if is_made or line.get("type") != "user":
        typed, added = [], given
    elif shown := google.parts(payload(line).get("displayText") or command):
        typed = shown + [part for part in typed if "text" not in part]
        added = [part for part in given if part not in typed]
    if typed:
        yield Message(key, at, google.user(typed), is_prompt=True)
    if added:
        yield Message(f"{key}/added", at, google.user(added), is_context=True)
