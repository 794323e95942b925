"""Plays a made-up session: what is said and done, with a clock and plausible token counts."""

import random
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from namzu_store.dialects import bodies, times
from namzu_store.format import spend
from namzu_store.model import Body, ExternalRef
from namzu_store.transfer.importers import events

_SYSTEM_TOKENS = 14_000


class Script:
    def __init__(
        self, agent: str, model: str, cwd: str, branch: str, at: datetime, luck: random.Random
    ) -> None:
        self.ref = ExternalRef(agent, str(uuid.UUID(int=luck.getrandbits(128), version=4)))
        self.model, self.cwd, self.branch, self.at = model, cwd, branch, at
        self._luck, self._began, self._context = luck, at, 0
        self._events: list[events.Event] = []
        self._live: list[str] = []
        self._parent: events.Parent | None = None
        self._children: list[Script] = []

    def wait(self, seconds: float) -> None:
        self.at += timedelta(seconds=seconds * self._luck.uniform(0.7, 1.4))

    def _key(self) -> str:
        return f"{self.ref.external_id[:8]}-{len(self._events)}"

    def _message(self, body: Body, **more: Any) -> None:
        key, at = self._key(), times.timestamp(self.at)
        self._events.append(events.Message(key, at, body, model=self.model, **more))
        self._live.append(key)

    def _model_says(self, body: Body) -> None:
        self.wait(7)
        self._message({"role": "assistant", **body})
        new = self._luck.randint(600, 5200) + _SYSTEM_TOKENS * (not self._context)
        written = new if self.model.startswith("claude") else 0
        spent = spend.of_call(self._context + new, 90 + len(str(body)), self._context, written)
        self._events.append(events.Call(self._key(), times.timestamp(self.at), self.model, spent))
        self._context += new

    def title(self, text: str) -> None:
        self._events.append(events.Title(text))

    def ask(self, content: object, *, after: float = 0) -> None:
        self.wait(after)
        self._message({"role": "user", "content": content}, is_prompt=True)

    def say(self, text: str, thought: str = "") -> None:
        blocks = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}]
        self._model_says({"content": blocks if thought else text})

    def _call(self, name: str, *arguments: dict[str, str]) -> list[str]:
        ids = [f"call-{self._key()}-{number}" for number in range(len(arguments))]
        calls = [bodies.tool_call(i, name, given) for i, given in zip(ids, arguments, strict=True)]
        self._model_says({"content": None, "toolCalls": calls})
        return ids

    def result(self, call_id: str, result: str, failed: bool = False) -> None:
        self._message({"role": "tool", "toolCallId": call_id, "content": result, "isError": failed})

    def tool(self, name: str, result: str, **arguments: str) -> None:
        self.result(self._call(name, arguments)[0], result)

    def run(self, command: str, output: str, *, failed: bool = False, seconds: int = 6) -> None:
        (call_id,) = self._call("Bash", {"command": command})
        self.wait(seconds)
        self.result(call_id, output, failed)

    def read(self, path: str, content: str) -> None:
        self.tool("Read", content, file_path=f"{self.cwd}/{path}")

    def edit(self, path: str, old: str, new: str) -> None:
        self.tool("Edit", "Done.", file_path=f"{self.cwd}/{path}", old_string=old, new_string=new)

    def spawn(self, model: str, *tasks: str) -> list["Script"]:
        """Sub-agents that work side by side, until each reports."""
        call_ids, children = self._call("Task", *({"description": task} for task in tasks)), []
        for task, call_id in zip(tasks, call_ids, strict=True):
            self.wait(4)
            child = Script(self.ref.protocol, model, self.cwd, self.branch, self.at, self._luck)
            child.hang_from(self.ref, call_id, task)
            children.append(child)
        self._children += children
        return children

    def hang_from(self, parent: ExternalRef, call_id: str, task: str) -> None:
        self.ref = ExternalRef(parent.protocol, f"{parent.external_id}/{self.ref.external_id[:8]}")
        at = times.timestamp(self.at)
        self._parent = events.Parent(parent, at, description=task, tool_call_id=call_id)
        self.ask(task)

    def report(self, parent: "Script", answer: str) -> None:
        """A sub-agent's last word, for which its parent waits."""
        assert self._parent and self._parent.tool_call_id
        self.say(answer)
        parent.at = max(parent.at, self.at)
        parent.result(self._parent.tool_call_id, answer)

    def fail(self, parent: "Script", error: str) -> None:
        assert self._parent and self._parent.tool_call_id
        self._events.append(events.TurnEnd("error", times.timestamp(self.at), error))
        parent.at = max(parent.at, self.at)
        parent.result(self._parent.tool_call_id, error, failed=True)

    def place(self) -> int:
        return len(self._live)

    def rewind(self, place: int) -> None:
        del self._live[place:]
        self._events.append(events.Rewind(self._key(), times.timestamp(self.at), self._live[-1]))

    def compact(self, summary: str) -> None:
        kept = [{"role": "user", "content": summary}]
        at = times.timestamp(self.at)
        self._events.append(events.Compaction(self._key(), at, "summary", summary=kept))
        self._live, self._context = [], 0

    def sessions(self) -> Iterator[events.SourceSession]:
        yield events.SourceSession(
            ref=self.ref,
            cwd=self.cwd,
            at=times.timestamp(self._began),
            events=lambda: self._events,
            agent=self.ref.protocol,
            branch=self.branch,
            parent=self._parent,
        )
        for child in self._children:
            yield from child.sessions()
