"""Claude Code's transcripts: `<slug>/<session>.jsonl`, and `agent-<id>.jsonl` for sub-agents."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from namzu_store import values
from namzu_store.dialects import claude, foreign, times
from namzu_store.dialects.claude import Line
from namzu_store.format import ids, spend
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import (
    Call,
    Compaction,
    Event,
    Found,
    Message,
    Parent,
    RunningCost,
    SourceSession,
    Title,
)
from namzu_store.transfer.importers.source import EarlierImports, PaidTurn, Source, Unit
from namzu_store.transfer.importers.turn_models import with_models

PROTOCOL = "claude-code"
_UNKNOWN_TURN = PaidTurn()


def default_path() -> str:
    return os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", "projects")


def find(path: str, problems: list[Problem]) -> list[Unit]:
    inner = f"{path}/projects"
    paths = files.walk(inner if os.path.isdir(inner) else path, problems, ("tool-results",))
    return [Unit([file]) for file in paths if file.endswith(".jsonl") or file == path]


class _Head(NamedTuple):
    """What a transcript's first lines say. A fork has the `root` of its original."""

    name: str
    root: str
    cwd: str
    at: str
    opened_at: str
    session: str
    agent: str | None


def _head(path: str) -> _Head | None:
    stem = os.path.basename(path).removesuffix(".jsonl")
    first: Line | None = None
    cwd = opened_at = None
    for _, line in files.jsonl(path, Line, []):
        cwd, opened_at = cwd or foreign.text(line.cwd), opened_at or times.when(line.timestamp, "")
        first = first or (line if line.speaks and isinstance(line.message, dict) else None)
        if first and cwd:
            break
    if first is None:
        return None
    session = foreign.text(first.session_id) or values.scrub(stem)
    agent = values.scrub(stem) if stem.startswith("agent-") else None
    if agent and (folder := re.search(rf"/({ids.UUID_PATTERN})/subagents/", path)):
        session = folder[1]
    name = f"{session}/{agent}" if agent else stem if ids.is_uuid(stem) else session
    at = times.when(first.timestamp, opened_at or files.modified(path))
    root = (foreign.text(first.uuid) or name)[:100]
    return _Head(name, root, cwd or "/unknown", at, opened_at or at, session, agent)


def group(changed: list[Unit], earlier: EarlierImports) -> list[list[Unit]]:
    """A transcript and its forks go together, the original first, so that each call counts once."""
    families: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for unit in changed:
        with files.unless_unreadable():
            head, size = _head(unit.files[0]), os.path.getsize(unit.files[0])
            if head:
                age = head.session != head.name, head.opened_at, size, unit.files[0]
                families[head.root].append((age, head, unit))
                continue
        families[unit.files[0]].append(((), None, unit))
    for root, members in families.items():
        members.sort(key=lambda member: member[0])
        refs = [ExternalRef(PROTOCOL, head.name) for _, head, _ in members if head]
        relatives = earlier.ids_with(PROTOCOL, f"{root}/", "context") | set(
            map(earlier.id_for, refs)
        )
        for _, head, unit in members:
            unit.hint = head, relatives
    return [[unit for *_, unit in members] for members in families.values()]


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    path, (head, relatives) = unit.files[0], unit.hint
    if head is None:
        for _ in files.jsonl(path, Line, problems):  # to report why it has no messages
            pass
        return
    ref = ExternalRef(PROTOCOL, head.name)
    paid = earlier.paid_calls(relatives - {earlier.id_for(ref)})
    parent, meta = None, None
    if head.agent:
        meta = files.document(path.removesuffix(".jsonl") + ".meta.json", dict[str, Any], problems)
        above = foreign.text(meta, "parentAgentId")
        parent = Parent(
            ExternalRef(PROTOCOL, f"{head.session}/agent-{above}" if above else head.session),
            head.at,
            description=foreign.text(meta, "description"),
            tool_call_id=foreign.text(meta, "toolUseId"),
        )
    yield SourceSession(
        ref=ref,
        cwd=head.cwd,
        at=head.at,
        agent=foreign.text(meta, "agentType") or PROTOCOL,
        more_refs=(ExternalRef(PROTOCOL, f"{head.root}/{head.name}", "context"),),
        parent=parent,
        events=lambda: with_models(_Transcript(head, paid).events(path, problems)),
    )


SOURCE = Source(default_path, find, read, group)


class _Transcript:
    def __init__(self, head: _Head, paid: dict[str, PaidTurn]) -> None:
        self._head, self._paid, self._at = head, paid, head.at
        self._has_paid = False
        self._inherited_turns: dict[PaidTurn, float] = {}
        self._inherited_cost = self._running_cost = self._earlier_runs = 0.0
        self._answer: list[Line] = []
        self._title = (-1, "")
        # The messages in the model's context, and how many of them each line came after.
        self._branch: list[str] = []
        self._after: dict[str, tuple[int, str | None]] = {}

    def events(self, path: str, problems: list[Problem]) -> Iterator[Event]:
        for number, line in files.jsonl(path, Line, problems):
            if line.speaks and not isinstance(line.message, dict):
                files.report(problems, path, number, f"a {line.type} line with no message")
            elif line.speaks:
                yield from self._speech(line)
            else:
                yield from self._bookkeeping(line)
        yield from self._end_of_answer()
        yield Title(self._title[1])

    def _bookkeeping(self, line: Line) -> Iterator[Event]:
        if line.subtype == "compact_boundary":
            yield from self._end_of_answer()
            self._branch = []
            yield Compaction(line.uuid or self._at, times.when(line.timestamp, self._at), PROTOCOL)
        elif line.type == "cost-state" and not self._head.agent:
            yield from self._end_of_answer()
            yield from self._cost(foreign.number(line.total_cost))
        elif (title := line.title()) and title[0] >= self._title[0]:
            self._title = title
        if line.uuid and line.parent_uuid in self._after:
            self._after[line.uuid] = self._after[line.parent_uuid]

    def _cost(self, running: float | None) -> Iterator[Event]:
        """The running total takes in sub-agents, and whatever a fork inherited."""
        if running is None:
            return
        if running < self._running_cost:  # it started again from zero
            self._earlier_runs += self._running_cost
        self._running_cost, total = running, running + self._earlier_runs
        if self._inherited_turns and not self._has_paid:
            self._inherited_cost = total
        inherited = self._inherited_cost or sum(self._inherited_turns.values())
        yield RunningCost(max(0.0, round(total - inherited, 10)))

    def _speech(self, line: Line) -> Iterator[Event]:
        line.uuid = line.uuid or ids.derived_id(str(line.timestamp), foreign.likeness(line.message))
        call = line.message.get("id") if line.type == "assistant" else None
        if self._answer and (call is None or call != self._answer[0].message.get("id")):
            yield from self._end_of_answer()
        if line.type == "assistant":
            if not self._answer:
                self._branch.append(line.uuid)
            if all(line.uuid != part.uuid for part in self._answer):
                self._answer.append(line)
        else:
            yield from self._user(line, line.uuid)
        self._after[line.uuid] = len(self._branch), self._branch[-1] if self._branch else None

    def _user(self, line: Line, key: str) -> Iterator[Event]:
        self._at = times.when(line.timestamp, self._at)
        aside = line.is_sidechain and not self._head.agent
        for number, (body, is_prompt) in enumerate(claude.user_bodies(line)):
            if is_prompt and not aside and key not in self._after:
                yield from self._rewind(line, key)
            part = f"{key}/{number}" if number else key
            self._branch.append(part)
            prompt = is_prompt and not aside
            yield Message(part, self._at, body, prompt, not prompt and body["role"] == "user")

    def _rewind(self, line: Line, key: str) -> Iterator[Event]:
        """A prompt that hangs from an earlier message leaves a dead branch behind it."""
        length, last = self._after.get(line.parent_uuid or "", (0, None))
        if 0 < length < len(self._branch) and self._branch[length - 1] == last:
            del self._branch[length:]
            yield Compaction(key, self._at, "rewind", list(self._branch))

    def _end_of_answer(self) -> Iterator[Event]:
        """One answer is several lines, a block each, and each has the whole usage."""
        parts, self._answer = self._answer, []
        if not parts:
            return
        first, last = parts[0], parts[-1]
        self._at = times.when(last.timestamp, self._at)
        blocks = [block for part in parts for block in claude.blocks_of(part.message)]
        body = claude.answer(blocks, last.message)
        call = body["source"]["id"] = body["source"]["id"] or str(first.uuid)
        if is_inherited := bool(first.forked_from or call in self._paid):
            body["source"]["paidBy"] = "the session that this was forked from"
            turn = self._paid.get(call, _UNKNOWN_TURN)
            self._inherited_turns[turn] = turn.cost
        model = claude.model_of(last.message)
        yield Message(str(last.uuid), self._at, body, message_key=first.uuid, model=model)
        if not is_inherited:
            self._has_paid = True
            usage = max((claude.usage_of(p.message) for p in parts), key=lambda u: u.completion)
            spent = spend.of_call(
                usage.prompt,
                usage.completion,
                usage.cached,
                usage.cache_write,
                cache_write_1h=usage.cache_write_1h,
            )
            yield Call(call, self._at, model, spent)
