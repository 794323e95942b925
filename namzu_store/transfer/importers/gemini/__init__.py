"""Gemini CLI: `tmp/<project>/chats/session-*.jsonl`, and sub-agents in `chats/<parent>/`.

Earlier releases wrote one JSON document, and named a project's folder by a hash of its path.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from namzu_store.dialects import foreign
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import Found, Parent, SourceSession
from namzu_store.transfer.importers.gemini import chats, replay
from namzu_store.transfer.importers.gemini.chats import Chat
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

PROTOCOL = "gemini"


def default_path() -> str:
    return os.path.join(os.environ.get("GEMINI_CLI_HOME") or "~", ".gemini")


def _chat_files(path: str, problems: list[Problem]) -> Iterator[str]:
    """Other programs keep large folders in `.gemini`, so this goes only where chats can be."""
    below = files.children(path, problems)
    if chats.parent_by_folder(os.path.join(path, "any")):
        yield from below
        return
    yield from (file for file in below if os.path.basename(file).startswith("session-"))
    if os.path.basename(path) == "chats":
        yield from (file for folder in below for file in files.children(folder, problems))
        return
    projects = files.children(os.path.join(path, "tmp"), problems) or [path, *below]
    for project in projects:
        if os.path.isdir(folder := os.path.join(project, "chats")):
            yield from _chat_files(folder, problems)


def find(path: str, problems: list[Problem]) -> list[Unit]:
    """A unit is the files whose names end in the same start of a session's id."""
    if os.path.isfile(path):
        return [Unit([path])]
    copies = defaultdict(list)
    for file in _chat_files(path, problems):
        stem, extension = os.path.splitext(os.path.basename(file))
        if extension in (".json", ".jsonl") and os.path.isfile(file):
            copies[stem].append(file)
    units = defaultdict(list)
    for stem in sorted(copies):
        # An upgrade copies a file to its new format or folder, and goes on only in the copy.
        newest = max(copies[stem], key=_newness) if copies[stem][1:] else copies[stem][0]
        units[stem.rpartition("-")[2] if stem.startswith("session-") else stem].append(newest)
    return [Unit(paths) for paths in units.values()]


def _newness(file: str) -> tuple[bool, bool]:
    return file.endswith(".jsonl"), os.path.exists(chats.root_file(file))


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    sessions = defaultdict(list)
    for path in unit.files:
        if chat := chats.open_chat(path, problems):
            sessions[chat.name].append(chat)
    for name, parts in sessions.items():
        first = parts[0]
        original = chats.original_of(first)
        yield SourceSession(
            ref=ExternalRef(PROTOCOL, name),
            cwd=chats.directory(first),
            at=first.started_at,
            events=partial(replay.all_events, parts, problems),
            resume=partial(replay.new_events, parts, problems),
            agent=PROTOCOL,
            parent=_parent(first, first.parent) if first.parent else None,
            forked_from=ExternalRef(PROTOCOL, original) if original else None,
        )


def _parent(chat: Chat, name: str) -> Parent:
    call = chats.spawning_call(chat)
    return Parent(
        ExternalRef(PROTOCOL, name),
        chat.started_at,
        status="failed" if call.status == "error" else "idle",
        description=foreign.title(chat.task) or None,
        tool_call_id=foreign.title(call.id) if isinstance(call.id, str) else None,
    )


SOURCE = Source(default_path, find, read)
