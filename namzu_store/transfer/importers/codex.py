"""Codex's rollouts: `sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl` and `archived_sessions/`."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.dialects import foreign, responses, text, times
from namzu_store.format import ids, spend
from namzu_store.format.spend import Spend
from namzu_store.model import Body, ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import (
    Call,
    Compaction,
    Event,
    Found,
    Message,
    Parent,
    SourceSession,
    Title,
    TurnEnd,
)
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit
from namzu_store.transfer.importers.turn_models import with_models

PROTOCOL = "codex"
_ADDED_BY_THE_TOOL = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|user_shell_command|skill|INSTRUCTIONS"
    r"|subagent_notification|recommended_plugins|goal_context)\b|# AGENTS\.md instructions)"
)


class _Line(msgspec.Struct):
    type: str | None = None
    timestamp: Any = None
    ordinal: Any = None
    payload: Any = None


def default_path() -> str:
    return os.environ.get("CODEX_HOME") or "~/.codex"


def find(path: str, problems: list[Problem]) -> list[Unit]:
    inner = [f"{path}/{name}" for name in ("sessions", "archived_sessions")]
    folders = [folder for folder in inner if os.path.isdir(folder)] or [path]
    paths = [file for folder in folders for file in files.walk(folder, problems)]
    for packed in (file for file in paths if file.endswith(".jsonl.zst")):
        files.report(problems, packed, None, "it is compressed; unpack it with zstd -d first")
    rollouts = [file for file in paths if file.endswith(".jsonl") or file == path]
    by_id = {file[-42:-6]: file for file in rollouts}
    return [Unit([file], by_id) for file in rollouts]


def _meta(path: str) -> tuple[dict[str, Any], str] | None:
    """The first `session_meta`; any later one came with a copy of the parent's history."""
    for _, line in files.jsonl(path, _Line, []):
        if line.type == "session_meta" and isinstance(line.payload, dict):
            return line.payload, times.when(line.timestamp, files.modified(path))
        if line.type == "response_item":
            return {}, times.when(line.timestamp, files.modified(path))
    return None


def _spawner(meta: dict[str, Any]) -> str | None:
    nested = foreign.text(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
    return nested or foreign.text(meta, "parent_thread_id")


def group(changed: list[Unit], earlier: EarlierImports) -> list[list[Unit]]:
    """Files of one session, such as a copy in `archived_sessions`, go together."""
    groups: dict[str, list[Unit]] = {}
    for unit in changed:
        by_id, meta = unit.hint, dict[str, Any]()
        with files.unless_unreadable():
            meta = (_meta(unit.files[0]) or ({}, ""))[0]
        unit.hint = by_id.get(foreign.text(meta, "forked_from_id") or _spawner(meta))
        groups.setdefault(foreign.text(meta, "id") or unit.files[0], []).append(unit)
    return list(groups.values())


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    path = unit.files[0]
    found = _meta(path)
    if found is None:
        if any(list(files.jsonl(path, _Line, problems))):
            files.report(problems, path, None, "it has no session_meta and no response_item")
        return
    meta, written_at = found
    at = times.when(meta.get("timestamp"), written_at)
    name = foreign.text(meta, "id") or values.scrub(os.path.basename(path)[-42:-6])
    spawner, original = _spawner(meta), foreign.text(meta, "forked_from_id")
    parent = forked_from = None
    if spawner:
        nickname = foreign.text(meta, "agent_nickname")
        parent = Parent(ExternalRef(PROTOCOL, spawner), at, description=nickname)
    elif original:
        forked_from = ExternalRef(PROTOCOL, original)

    def events() -> Iterator[Event]:
        copy = _CopiedHistory(meta, at, written_at, unit.hint) if spawner or original else None
        return with_models(_Rollout(name, at, copy).events(path, problems))

    yield SourceSession(
        ref=ExternalRef(PROTOCOL, name),
        cwd=foreign.text(meta, "cwd") or "/unknown",
        at=at,
        agent=PROTOCOL,
        parent=parent,
        forked_from=forked_from,
        events=events,
    )


SOURCE = Source(default_path, find, read, group)


def _turn_id(line: _Line) -> str | None:
    starts = line.type == "turn_context" or foreign.text(line.payload, "type") == "task_started"
    return foreign.text(line.payload, "turn_id") if starts else None


@lru_cache(maxsize=8)
def _turns_in(path: str, signature: int) -> frozenset[str | None]:
    return frozenset(_turn_id(line) for _, line in files.jsonl(path, _Line, []))


class _CopiedHistory:
    """Tells the parent's turns, with which a fork or sub-agent may begin, from its own.

    The copies may have new times, but they keep their turn ids, which are version 7 UUIDs.
    """

    def __init__(self, meta: dict[str, Any], at: str, written_at: str, parent: str | None) -> None:
        self._at, self._written_at, self._id = at, written_at, meta.get("id")
        self._first_own = foreign.count(meta, "subagent_history_start_ordinal")
        self._forked = "forked_from_id" in meta
        signature = files.signature_of(parent) if parent else 0
        self._parents = _turns_in(parent, signature) if parent and signature else None
        self._turn: str | None = None

    def holds(self, line: _Line) -> bool:
        self._turn = turn = _turn_id(line) or self._turn
        at = times.when(line.timestamp, self._at)
        if line.type == "session_meta":
            self._forked |= line.payload.get("id") != self._id
        if self._first_own and type(line.ordinal) is int:
            return line.ordinal < self._first_own
        if turn and self._parents is not None:
            return turn in self._parents
        if turn and ids.is_uuid(turn) and turn[14] == "7":
            return times.when(int(turn[:8] + turn[9:13], 16), self._at) < self._at
        waited = datetime.fromisoformat(at) - datetime.fromisoformat(self._written_at)
        return at < self._at or (self._forked and waited.total_seconds() < 1)


def _usage(counts: Any) -> Spend:
    prompt, output = foreign.count(counts, "input_tokens"), foreign.count(counts, "output_tokens")
    cached = foreign.count(counts, "cached_input_tokens")
    written = foreign.count(counts, "cache_write_input_tokens")
    reasoning = foreign.count(counts, "reasoning_output_tokens")
    return spend.of_call(prompt, output, cached, written, reasoning)


class _Rollout:
    def __init__(self, name: str, at: str, copy: _CopiedHistory | None) -> None:
        self._name, self._at, self._copy = name, at, copy
        self._model: str | None = None
        self._running: Spend | None = None
        self._keys: Counter[str] = Counter()
        self._context: list[tuple[str, bool]] = []

    def _key(self, line: _Line) -> str:
        """Lines have no ids, and their numbers change when a file is edited."""
        content = ids.derived_id(self._name, str(line.timestamp), foreign.likeness(line.payload))
        self._keys[content] += 1
        return f"{content}/{self._keys[content]}"

    def events(self, path: str, problems: list[Problem]) -> Iterator[Event]:
        title = ""
        for _, line in files.jsonl(path, _Line, problems):
            payload = line.payload
            if not isinstance(payload, dict):
                continue
            copied = bool(self._copy and self._copy.holds(line))
            match line.type, payload.get("type"):
                case "turn_context", _:
                    self._model = foreign.text(payload, "model") or self._model
                case "response_item", _:
                    yield from self._item(line, copied)
                case "compacted", _:
                    yield self._compacted(line)
                case "event_msg", "token_count" if isinstance(payload.get("info"), dict):
                    yield from self._count(line, copied)
                case "event_msg", "turn_aborted":
                    yield TurnEnd("cancelled", times.when(line.timestamp, self._at))
                case "event_msg", "thread_rolled_back":
                    yield self._rolled_back(line)
                case "event_msg", "thread_name_updated":
                    title = foreign.text(payload, "thread_name") or title
        yield Title(title)

    def _item(self, line: _Line, copied: bool) -> Iterator[Event]:
        body = responses.body_of(line.payload)
        if body is None:
            return
        self._at = times.when(line.timestamp, self._at)
        added = _ADDED_BY_THE_TOOL.match(text.words(body["content"])[:200])
        is_prompt = body["role"] == "user" and not added
        is_context = body["role"] in ("user", "system") and not is_prompt
        self._context.append((key := self._key(line), is_prompt))
        model = self._model if is_prompt or body["role"] == "assistant" else None
        yield Message(key, self._at, body, is_prompt, is_context, model=model, is_inherited=copied)

    def _compacted(self, line: _Line) -> Compaction:
        history = line.payload.get("replacement_history")
        items = (
            [item for item in history if isinstance(item, dict)] if type(history) is list else []
        )
        summary: list[Body] = list(filter(None, map(responses.body_of, items)))
        if not summary and line.payload.get("message"):
            summary = [{"role": "user", "content": line.payload["message"]}]
        self._context = []
        return Compaction(
            self._key(line), times.when(line.timestamp, self._at), PROTOCOL, [], summary
        )

    def _rolled_back(self, line: _Line) -> Compaction:
        prompts = [place for place, (_, is_prompt) in enumerate(self._context) if is_prompt]
        if undone := prompts[
            len(prompts) - min(len(prompts), foreign.count(line.payload, "num_turns")) :
        ]:
            del self._context[undone[0] :]
        keep = [key for key, _ in self._context]
        return Compaction(self._key(line), times.when(line.timestamp, self._at), "rewind", keep)

    def _count(self, line: _Line, copied: bool) -> Iterator[Call]:
        """Events repeat, so what counts is how far the running total moved."""
        info = line.payload["info"]
        running, last = _usage(info.get("total_token_usage")), _usage(info.get("last_token_usage"))
        before, self._running = self._running, running
        if before is None:
            more = last if self._copy and last.tokens else running
        else:
            more = running.beyond(before) if running.tokens >= before.tokens else last
        if more.tokens and not copied:
            at = times.when(line.timestamp, self._at)
            yield Call(f"{at}/{running.tokens}", at, self._model, more)
