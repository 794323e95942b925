"""Qwen Code: `projects/<slug>/chats/<id>.jsonl`, and sub-agents in `subagents/<id>/` beside."""

import os
from collections.abc import Iterator

from namzu_store import values
from namzu_store.dialects import foreign, times
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import Found, Parent, SourceSession
from namzu_store.transfer.importers.qwen.conversation import Chat
from namzu_store.transfer.importers.qwen.lines import Line
from namzu_store.transfer.importers.qwen.transcript import Transcript
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

PROTOCOL = "qwen"
_NO_CHATS = ("memory", "workflows", "extensions", "skills", "file-history", "node_modules")


def default_path() -> str:
    return os.environ.get("QWEN_RUNTIME_DIR") or os.environ.get("QWEN_HOME") or "~/.qwen"


def _is_chat(file: str, asked: str) -> bool:
    """Other logs, such as `<id>.ledger.jsonl`, stand beside the chats."""
    folder, name = os.path.split(file)
    above, inside = os.path.split(folder)
    is_placed = inside == "chats" or os.path.basename(above) in ("chats", "subagents")
    is_loose = folder == asked and not os.path.exists(f"{asked}/settings.json")
    return name.partition(".")[2] == "jsonl" and (is_placed or is_loose)


def find(path: str, problems: list[Problem]) -> list[Unit]:
    folder = f"{path}/projects" if os.path.isdir(f"{path}/projects") else path
    found = files.walk(folder, problems, sparing=_NO_CHATS)
    chats, there = [file for file in found if file == path or _is_chat(file, folder)], set(found)
    return [Unit([file, *there & {_meta_file(file)}]) for file in chats]


def _meta_file(path: str) -> str:
    return f"{path.removesuffix('.jsonl')}.meta.json"


def _first_message(path: str, problems: list[Problem]) -> Line | None:
    damage: list[Problem] = []  # reported with the events, if there are any
    is_chat = None
    for _, line in files.jsonl(path, Line, damage):
        if line.get("type") in ("user", "assistant") and line.get("message"):
            return line
        is_chat = is_chat or "uuid" in line
    problems += damage
    if is_chat is False:
        files.report(problems, path, None, "it is not a chat of Qwen Code: no line has a uuid")
    return None


def _parent(session: str, meta: Line, at: str) -> Parent:
    caller = foreign.name(meta, "parentAgentId")
    return Parent(
        ExternalRef(PROTOCOL, f"{session}/{caller}" if caller else session),
        at,
        status="failed" if meta.get("status") == "failed" else "idle",
        description=foreign.name(meta, "description"),
        tool_call_id=foreign.text(meta, "toolUseId"),
    )


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    path = unit.files[0]
    first = _first_message(path, problems)
    if first is None:
        return
    stem = values.scrub(os.path.basename(path).removesuffix(".jsonl"))
    session, agent = foreign.name(first, "sessionId") or stem, foreign.name(first, "agentId")
    meta = (files.document(_meta_file(path), Line, problems) if agent else None) or {}
    model = foreign.name(meta, "persistedCliFlags", "model") or foreign.name(meta, "model")
    project = os.path.dirname(os.path.dirname(path).removesuffix("/archive"))
    name = f"{session}/{agent}" if agent else session
    at = times.when(first.get("timestamp"), files.modified(path))
    chat = Chat(path, name, at, model, f"{project}/subagents/{session}")
    original = foreign.name(first, "forkedFrom", "sessionId")
    transcript = Transcript(chat, problems)
    yield SourceSession(
        ref=ExternalRef(PROTOCOL, name),
        cwd=foreign.text(first, "cwd") or "/unknown",
        at=at,
        agent=PROTOCOL,
        parent=_parent(session, meta, at) if agent else None,
        forked_from=ExternalRef(PROTOCOL, original) if original else None,
        events=transcript.events,
        resume=transcript.resume,
    )


SOURCE = Source(default_path, find, read)
