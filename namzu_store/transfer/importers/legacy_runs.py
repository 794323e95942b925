"""The older layout's runs and `messages.jsonl`, woven into one history with nothing twice."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from namzu_store.dialects import foreign, text, times
from namzu_store.dialects.bodies import tool_call
from namzu_store.format import ids, spend
from namzu_store.format.records import Cost, Usage
from namzu_store.format.spend import NOTHING, Spend
from namzu_store.model import Body, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import (
    Call,
    Checkpoint,
    Compaction,
    Data,
    Event,
    Message,
    TurnEnd,
)

SESSION_VERSION = 4
_ENDED_AS = {"completed": "completed", "cancelled": "cancelled", "failed": "error"}


def _readable(
    data: dict[str, Any], newest: int, where: tuple[list[Problem], str, int | None]
) -> bool:
    version = data.get("schemaVersion", 1)
    if version not in range(1, newest + 1):
        files.report(*where, f"it has schemaVersion {version!r:.20}; 1 to {newest} can be read")
    return version in range(1, newest + 1)


def versioned(path: str, newest: int, problems: list[Problem]) -> dict[str, Any] | None:
    data = files.document(path, dict[str, Any], problems)
    return data if data is not None and _readable(data, newest, (problems, path, None)) else None


def _names(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def _spend(usage: Any, cost: Any) -> Spend:
    with suppress(ValueError):
        return spend.recorded(
            msgspec.convert(usage, Usage, strict=False),
            msgspec.convert(cost or {}, Cost, strict=False),
        )
    return NOTHING


def _bodies(listed: Any) -> list[Body]:
    return [body for body in listed if isinstance(body, dict)] if isinstance(listed, list) else []


def _spoken(listed: Any) -> list[Body]:
    """Without the system prompts that a run's list starts with."""
    bodies = _bodies(listed)
    start = next((n for n, body in enumerate(bodies) if body.get("role") != "system"), len(bodies))
    return bodies[start:]


class Run:
    def __init__(self, folder: str, dump_folders: list[str], problems: list[Problem]) -> None:
        self.folder, self.id, self._problems = folder, os.path.basename(folder), problems
        data = versioned(f"{folder}/run.json", 1, problems) or {}
        self.model = foreign.text(data, "metadata", "config", "model")
        self.checkpoints = self._checkpoints(dump_folders)
        self._transcript = self._lines("transcript.jsonl")
        self.audit = self._lines("audit.jsonl")
        first = self._transcript[0] if self._transcript else {}
        self.started_at = times.when(
            data.get("startedAt", first.get("timestamp")), files.modified(folder)
        )
        self.system_prompt = text.words(first.get("systemPrompt")) or None
        self.results = {
            str(event.get("toolUseId")): event
            for event in self._transcript
            if event.get("type") == "tool_completed"
        }
        reports = [_spend(e.get("usage"), e.get("cost")) for e in self._transcript if "cost" in e]
        reports += [checkpoint.spent for checkpoint, _ in self.checkpoints]
        reports.append(_spend(data.get("tokenUsage"), data.get("costInfo")))
        self.spent = max(reports, key=lambda report: (report.tokens, report.dollars))
        status = _ENDED_AS.get(str(data.get("status")), "interrupted")
        ended_at = times.when(data.get("endedAt"), "") or None
        self.end = TurnEnd(status, ended_at, foreign.text(data, "lastError") or "")
        self.messages = self._messages()

    def _lines(self, name: str) -> list[dict[str, Any]]:
        path = f"{self.folder}/{name}"
        found = files.jsonl(path, dict[str, Any], self._problems) if os.path.isfile(path) else ()
        return [event for _, event in found]

    def _checkpoints(self, dump_folders: list[str]) -> list[tuple[Checkpoint, list[Body]]]:
        folder = f"{self.folder}/checkpoints"
        paths = [f"{folder}/{name}" for name in _names(folder) if name.endswith(".json")]
        checkpoints = []
        for path in paths + [f"{dumps}/{self.id}.json" for dumps in dump_folders]:
            if data := versioned(path, 1, self._problems):
                name = foreign.text(data, "id") or os.path.basename(path)
                checkpoint = Checkpoint(
                    name.replace("esave_", "cp_emergency_", 1),
                    times.when(data.get("createdAt", data.get("savedAt")), files.modified(path)),
                    foreign.count(data, "iteration") or foreign.count(data, "currentIteration"),
                    _spend(data.get("tokenUsage"), data.get("costInfo")),
                )
                checkpoints.append((checkpoint, _spoken(data.get("messages"))))
        return sorted(checkpoints, key=lambda found: (found[0].at, len(found[1])))

    def _messages(self) -> list[Body]:
        """A run that was killed has no list of its own, and its last results only as events."""
        path = f"{self.folder}/messages.json"
        stored: Any = files.document(path, object, self._problems)
        if isinstance(stored, dict):
            readable = _readable(stored, 1, (self._problems, path, None))
            stored = stored.get("messages") if readable else None
        bodies = _spoken(stored) or (list(self.checkpoints[-1][1]) if self.checkpoints else [])
        answered = {call_id for body in bodies for call_id, _, _ in text.tool_results(body)}
        asked = {call.id for body in bodies for call in text.tool_calls(body)}
        for event in self._transcript if not stored else ():
            call_id, time = str(event.get("toolUseId")), event.get("timestamp")
            if event.get("type") == "tool_executing" and call_id not in asked | answered:
                calls = [tool_call(call_id, str(event.get("toolName")), event.get("input"))]
                bodies.append(
                    {"role": "assistant", "content": None, "toolCalls": calls, "timestamp": time}
                )
            elif event.get("type") == "tool_completed" and call_id not in answered:
                result = {"content": event.get("result"), "isError": event.get("isError") is True}
                bodies.append({"role": "tool", "toolCallId": call_id, **result, "timestamp": time})
        return bodies

    def usage(self, at: str) -> Call:
        """The older layout wrote a cost of zero where it had no price."""
        unpriced = 0 if self.spent.dollars else self.spent.tokens
        return Call(self.id, at, self.model, self.spent._replace(unpriced=unpriced), is_sum=True)

    def own_start(self) -> int:
        """Where the history that the run was given ends: at its prompt."""
        earlier = [
            n
            for n, body in enumerate(self.messages)
            if body.get("role") == "user"
            and times.when(body.get("timestamp"), "") <= self.started_at
        ]
        return earlier[-1] if earlier else 0


def runs_in(folder: str, dump_folders: list[str], problems: list[Problem]) -> list[Run]:
    names = {name for name in _names(folder) if os.path.isdir(f"{folder}/{name}")} - {"emergency"}
    runs = [Run(f"{folder}/{name}", dump_folders, problems) for name in sorted(names)]
    return sorted(runs, key=lambda run: run.started_at)


def _likeness(body: Body) -> str:
    """The two stores give one message different ids, so it is known by what it says."""
    return foreign.likeness(
        [body.get(key) for key in ("role", "content", "toolCalls", "toolCallId")]
    )


class _Item(msgspec.Struct, eq=False):
    """A message, or with no body the place where a replacement cut the history."""

    body: Body | None
    at: str
    likeness: str = ""
    is_replacement: bool = False
    run: Run | None = None
    checkpoints: list[Checkpoint] = []


class History:
    def __init__(self, path: str | None, runs: list[Run], problems: list[Problem]) -> None:
        self._items: list[_Item] = []
        self._runs = runs
        if path and os.path.isfile(path):
            for number, line in files.jsonl(path, dict[str, Any], problems):
                if _readable(line, SESSION_VERSION, (problems, path, number)):
                    self._add_line(line, (problems, path, number))
        for run in runs:
            self._weave(run)
        self.began = min((item.at for item in self._items if item.at), default="")

    def _add_line(self, line: dict[str, Any], where: tuple[list[Problem], str, int]) -> None:
        replaces = line.get("recordKind") == "replacement"
        stored = _bodies(line.get("messages")) if replaces else [line]
        if replaces:
            self._items.append(_Item(None, times.when(stored[0].get("at"), "") if stored else ""))
        for item in stored:
            if isinstance(body := item.get("message"), dict):
                at = times.when(body.get("timestamp"), times.when(item.get("at"), ""))
                self._items.append(_Item(body, at, _likeness(body), replaces))
            else:
                files.report(*where, "the line has no message")

    def _weave(self, run: Run) -> None:
        items, own, place = self._items, run.own_start(), 0
        placed: list[_Item] = []
        for number, body in enumerate(run.messages):
            likeness, is_own = _likeness(body), number >= own
            same = (
                n
                for n in range(place, len(items))
                if items[n].likeness == likeness and not (is_own and items[n].run)
            )
            found = next(same, None)
            if found is None:
                at = times.when(body.get("timestamp"), run.started_at)
                while number <= own and place < len(items) and items[place].at <= at:
                    place += 1
                items.insert(found := place, _Item(body, at, likeness))
            if is_own:
                items[found].run = run
            placed.append(items[found])
            place = found + 1
        for checkpoint, bodies in run.checkpoints if placed else ():
            placed[min(max(len(bodies) - 1, own), len(placed) - 1)].checkpoints.append(checkpoint)

    def events(self, at: str) -> Iterator[Event]:
        seen = Counter[str]()
        last_of = {item.run: item for item in self._items if item.run}
        started: set[Run] = set()
        for item in self._items:
            at, run = item.at or at, item.run
            seen[item.likeness] += 1
            key = f"{ids.derived_id(item.likeness)}/{seen[item.likeness]}"
            if item.body is None:
                yield Compaction(key, at, "replacement")
                continue
            is_prompt = run not in started if run else text.is_prompt(item.body)
            message = Message(
                key, at, item.body, is_prompt and not item.is_replacement, item.is_replacement
            )
            if run:
                started.add(run)
                message.model, message.system_prompt = run.model, run.system_prompt
                if done := run.results.get(str(item.body.get("toolCallId"))):
                    message.tool = str(done.get("toolName")), foreign.count(done, "durationMs")
            yield message
            yield from item.checkpoints
            if run and last_of[run] is item:
                yield run.usage(at)
                yield run.end
        for run in self._runs:
            if run not in last_of:
                note = {"role": "system", "content": f"[Run {run.id} left no messages.]"}
                yield Message(run.id, run.started_at, note, True, model=run.model)
                yield run.usage(run.started_at)
                yield run.end
            if run.audit:
                yield Data(at, "legacy.audit", run.audit)
