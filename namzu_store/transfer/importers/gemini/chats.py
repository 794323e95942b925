"""A chat's file in either format, and what the files around it say about it."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from namzu_store.dialects import foreign, google, times
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.files import Record

Line = dict[str, Any]

ENVIRONMENT_ID = hashlib.sha256(b"environment-context").hexdigest()[:32]
"""Of the description of the workspace, in every chat. A copy of that gets another."""

_TASK_LENGTH = 1000
_IMPORTED_FROM = "Imported session from "


class Chat(NamedTuple):
    path: str
    id: str
    started_at: str
    parent: str | None
    project_hash: str | None
    copied_from: str | None
    """The file that `--session-file` began this one with."""
    task: str
    """The start of its first message."""

    @property
    def name(self) -> str:
        """Sub-agents once had their parent's id, and only the file told them apart."""
        if self.parent is None:
            return self.id
        return f"{self.parent}/{_stem(self.path) if self.id == self.parent else self.id}"

    @property
    def is_document(self) -> bool:
        return self.path.endswith(".json")


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def objects(listed: object) -> list[Line]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def lines(
    path: str, problems: list[Problem], since: files.Position = files.START
) -> Iterator[Record[Line]]:
    """A document is one line: a header that holds its messages."""
    if not path.endswith(".json"):
        yield from files.records(path, Line, problems, since)
    elif whole := files.document(path, Line, problems):
        yield Record(whole, (0, 1), (0, 1))


def parts(message: Line) -> list[google.Part]:
    return google.parts(message.get("content", message.get("parts")))


def words(message: Line) -> str:
    return "".join(map(google.text, parts(message))).lstrip()


def is_environment(message: Line) -> bool:
    """Whether it is the description of the workspace, with which each chat begins."""
    return message.get("type") == "user" and words(message).startswith("<session_context>")


def is_answer(message: Line) -> bool:
    return message.get("type") in ("gemini", "model")


def is_spoken(message: Line) -> bool:
    """Other types are notices, which the model never sees."""
    return message.get("type") == "user" or is_answer(message)


def parent_by_folder(path: str) -> str | None:
    above, folder = os.path.split(os.path.dirname(path))
    return folder if os.path.basename(above) == "chats" else None


def open_chat(path: str, problems: list[Problem]) -> Chat | None:
    """Reads as far as the first thing said. None if there is none, as after a start and a quit."""
    header: Line = {}
    copied_from = None
    unread: list[Problem] = []  # reported with the events, if there are any
    for record in lines(path, unread):
        line = record.value
        header = header or (line if "sessionId" in line else {})
        holder = line["$set"] if isinstance(line.get("$set"), dict) else line
        for message in objects(holder.get("messages")) or [line]:
            if message.get("type") == "info" and words(message).startswith(_IMPORTED_FROM):
                copied_from = words(message).removeprefix(_IMPORTED_FROM)
            elif is_spoken(message) and not is_environment(message):
                return _chat(path, header, message, copied_from)
    problems += unread
    if not (header or unread) and os.path.getsize(path):
        files.report(problems, path, None, "it is not a chat of Gemini CLI: it has no sessionId")
    return None


def _chat(path: str, header: Line, first: Line, copied_from: str | None) -> Chat:
    own = foreign.name(header, "sessionId") or foreign.title(_stem(path))
    at = times.when(first.get("timestamp"), "") or files.modified(path)
    parent = parent_by_folder(path) or (own if header.get("kind") == "subagent" else None)
    started_at = times.when(header.get("startTime"), at)
    project = foreign.text(header, "projectHash")
    return Chat(path, own, started_at, parent, project, copied_from, words(first)[:_TASK_LENGTH])


def _chats_folder(path: str) -> str:
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if parent_by_folder(path) else folder


def root_file(path: str) -> str:
    return os.path.join(os.path.dirname(_chats_folder(path)), ".project_root")


def directory(chat: Chat) -> str:
    marker = root_file(chat.path)
    with files.unless_unreadable(), open(marker, encoding="utf-8-sig", errors="replace") as file:
        if root := file.read(4000).strip():
            return root
    registry = os.path.normpath(os.path.join(marker, "../../../projects.json"))
    known = (files.document(registry, Line, []) or {}).get("projects")
    for root in known if isinstance(known, dict) else ():
        if hashlib.sha256(root.encode(errors="replace")).hexdigest() == chat.project_hash:
            return str(root)
    return "/unknown"


def original_of(chat: Chat) -> str | None:
    """The id of the session that this one is a fork of, if that is in the same project."""
    name = re.split(r"[/\\]", chat.copied_from or "")[-1]
    path = os.path.join(_chats_folder(chat.path), name)
    original = open_chat(path, []) if os.path.isfile(path) else None
    return original.name if original else None


class _Arguments(msgspec.Struct, gc=False):
    prompt: Any = None


class ToolCall(msgspec.Struct, rename="camel", gc=False):
    id: Any = None
    args: _Arguments | None = None
    status: Any = None
    agent_id: Any = None


class _Answer(msgspec.Struct, rename="camel", gc=False):
    tool_calls: list[ToolCall] | None = None


def spawning_call(chat: Chat) -> ToolCall:
    """The call names its sub-agent only once that has ended. Until then, the task tells."""
    ending = f"-{(chat.parent or '')[:8]}.jsonl"
    for path in files.children(_chats_folder(chat.path), []):
        if path.endswith(ending):
            with files.unless_unreadable():
                calls = _delegations(path, os.path.getsize(path))
                if call := calls.get(chat.id) or calls.get(chat.task):
                    return call
    return ToolCall()


@lru_cache(maxsize=8)
def _delegations(path: str, size: int) -> dict[str, ToolCall]:
    """By sub-agent or else by task. `size` is for the cache, which serves a parent's children."""
    found = {}
    for line in files.skim(path, _Answer):
        for call in line.tool_calls or ():
            if call.agent_id:
                found[str(call.agent_id)] = call
            elif call.args and call.args.prompt:
                found[str(call.args.prompt).lstrip()[:_TASK_LENGTH]] = call
    return found
