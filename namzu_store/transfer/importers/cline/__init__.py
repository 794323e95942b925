"""Cline's history: `sessions/<id>/` has a manifest, and a file of messages for each agent.

The files are rewritten whole. Its database repeats the manifests, and is not opened.
"""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from namzu_store.dialects import foreign, text, times
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.cline import blocks
from namzu_store.transfer.importers.cline.conversation import Conversation, Json
from namzu_store.transfer.importers.events import Found, Parent, SourceSession
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

NAME = "cline"

_MESSAGES = ".messages.json"
_NOT_SESSIONS = "worktrees", "workspaces", "checkpoints", "checkpoint-scratch", "node_modules"


class _Transcript(Struct):
    messages: list[Any]
    sessionId: Any = None
    system_prompt: Any = None


def _default_path() -> str:
    def given(name: str) -> str:
        return os.environ.get(name, "").strip()

    data = given("CLINE_DATA_DIR") or os.path.join(given("CLINE_DIR") or "~/.cline", "data")
    return given("CLINE_SESSION_DATA_DIR") or data


def _find(path: str, problems: list[Problem]) -> list[Unit]:
    if os.path.isfile(path) and not path.endswith(_MESSAGES):
        stem = path.removesuffix(".json").removesuffix(".compaction")
        return [_unit(stem + _MESSAGES if os.path.isfile(stem + _MESSAGES) else path)]
    folders = (f"{path}/{below}" for below in ("data/sessions", "sessions"))
    found = files.walk(next(filter(os.path.isdir, folders), path), problems, _NOT_SESSIONS)
    return [_unit(file) for file in found if file.endswith(_MESSAGES)]


def _unit(path: str) -> Unit:
    """A manifest's `messages_path` is wrong in a copy, so files are paired by their names."""
    stem = path.removesuffix(_MESSAGES)
    return Unit([path, f"{stem}.json", f"{stem}.compaction.json"])


def _read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    path, manifest_path, compaction_path = unit.files
    transcript = files.document(path, _Transcript, problems)
    if transcript is None or not transcript.messages:
        return
    folder, stem = os.path.split(path.removesuffix(_MESSAGES))
    own_id = foreign.name(transcript.sessionId) or stem
    root_id, _, child = own_id.partition("__")
    own = {} if child else files.document(manifest_path, Json, problems) or {}
    manifest = files.document(_beside(folder, root_id, ".json"), Json, []) if child else own
    at = times.when(blocks.time_of(transcript.messages[0]), files.modified(path))
    at = times.when(own.get("started_at"), at)
    original = foreign.name(own, "metadata", "fork", "forkedFromSessionId")
    original = original or foreign.name(own, "metadata", "restoredFromSessionId")
    messages = [message for message in transcript.messages if isinstance(message, dict)]
    if len(messages) < len(transcript.messages):
        files.report(problems, path, None, "some of its messages are not JSON objects")
    conversation = Conversation(
        messages,
        at,
        compaction=files.document(compaction_path, Json, problems) or {},
        status=foreign.text(own, "status"),
        title=foreign.text(own, "metadata", "title"),
        system_prompt=transcript.system_prompt,
        is_fork=bool(original),
    )
    yield SourceSession(
        ref=ExternalRef(NAME, f"{root_id}/{child}" if child else root_id),
        cwd=foreign.text(manifest, "cwd") or foreign.text(manifest, "workspace_root") or "/unknown",
        at=at,
        events=conversation.events,
        resume=conversation.events_after,
        agent=NAME,
        branch=foreign.name(manifest, "metadata", "git", "branch"),
        parent=_parent(folder, root_id, messages, at) if child else None,
        forked_from=ExternalRef(NAME, original) if original else None,
    )


def _beside(folder: str, session_id: str, suffix: str) -> str:
    return os.path.join(folder, os.path.basename(session_id) + suffix)


def _parent(folder: str, parent_id: str, messages: list[Json], at: str) -> Parent:
    """Nothing links a child to its call but the task's text: take the last call that gave it."""
    said = (blocks.said(block) for message in messages[:1] for block in blocks.of(message))
    task, call_id = "".join(said), None
    parent = files.document(_beside(folder, parent_id, _MESSAGES), _Transcript, [])
    for message in parent.messages if parent else ():
        if times.when(blocks.time_of(message), at) <= at:
            for block in blocks.of(message):
                given = foreign.text(block, "input", "task")
                call_id = foreign.name(block, "id") if given and given in task else call_id
    description = text.one_line(foreign.title(task), text.TITLE_LENGTH) or None
    return Parent(ExternalRef(NAME, parent_id), at, description=description, tool_call_id=call_id)


SOURCE = Source(_default_path, _find, _read)
