"""Finds the lines of sub-agents, which stand among those of the main agent."""

from collections.abc import Iterator

import msgspec

from namzu_store.dialects import foreign, text, times
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.copilot.conversation import Conversation, Setting
from namzu_store.transfer.importers.copilot.lines import Line
from namzu_store.transfer.importers.events import Event

_ENDS = ("subagent.completed", "subagent.failed")


class Child(msgspec.Struct, eq=False):
    """Each of its `runs` of lines goes from an offset and line number to an offset."""

    id: str
    at: str
    tool_call_id: str | None = None
    parent: "Child | None" = None
    description: str | None = None
    task: str = ""
    has_messages: bool = False
    has_failed: bool = False
    runs: list[tuple[tuple[int, int], int]] = []

    def events(self, path: str, name: str, branch: str | None) -> Iterator[Event]:
        conversation = Conversation(name, Setting(self.at, branch=branch), "", self.task)
        for start, end in self.runs:
            for record in files.records(path, Line, [], files.Position(*start)):
                yield from conversation.take(record.value, record.start[0])
                if record.end[0] >= end:
                    break
        yield from conversation.settle()


class Children:
    """New releases mark a sub-agent's lines by `agentId`, and earlier ones by its tool call.

    Attributes:
        lacks_start: Whether there are lines of one whose first line was not seen.
    """

    def __init__(self) -> None:
        self.all: list[Child] = []
        self.running: set[Child] = set()
        self.lacks_start = False
        self._by_id: dict[str, Child] = {}
        self._tasks: dict[str, tuple[Child | None, object]] = {}

    def claim(self, record: files.Record[Line], at: str) -> bool:
        """Whether the line is a sub-agent's."""
        line = record.value
        child = self._owner(line, at)
        if line.type == "assistant.message":
            self._note_tasks(line, child)
        elif child is None and line.type == "session.resume":
            self.running.clear()
        if child is None:
            return False
        is_next = child.runs and child.runs[-1][1] == record.start[0]
        child.runs.append((child.runs.pop()[0] if is_next else record.start, record.end[0]))
        child.has_messages |= line.type in ("user.message", "assistant.message")
        if line.type in _ENDS:
            child.has_failed = line.type == "subagent.failed"
            self.running.discard(child)
        return True

    def _note_tasks(self, line: Line, caller: Child | None) -> None:
        requests = line.data.get("toolRequests")
        for request in requests if isinstance(requests, list) else ():
            call_id = foreign.text(request, "toolCallId")
            if call_id and foreign.text(request, "arguments", "prompt"):
                self._tasks[call_id] = caller, request["arguments"]

    def _owner(self, line: Line, at: str) -> Child | None:
        starts = line.type == "subagent.started"
        marker = "toolCallId" if starts or line.type in _ENDS else "parentToolCallId"
        call_id = foreign.text(line.data, marker)
        name = (foreign.title(line.agent_id) if isinstance(line.agent_id, str) else "") or call_id
        if not name:
            return None
        if name not in self._by_id:
            self.lacks_start |= not starts
            child = self._by_id[name] = self._new(name, call_id, line, at)
            self.all.append(child)
            self.running.add(child)
        return self._by_id[name]

    def _new(self, name: str, call_id: str | None, line: Line, at: str) -> Child:
        caller, arguments = self._tasks.pop(call_id or "", (None, None))
        caller = caller or self._by_id.get(foreign.text(line.data, "parentId") or "")
        described = foreign.name(arguments, "description")
        described = described or foreign.name(line.data, "agentDisplayName")
        task = text.words(arguments["prompt"]) if isinstance(arguments, dict) else ""
        return Child(name, times.when(line.timestamp, at), call_id, caller, described, task)
