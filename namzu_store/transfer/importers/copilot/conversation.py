"""Turns the lines of one agent, the main one or a sub-agent, into events."""

from collections.abc import Iterator
from typing import Any

import msgspec

from namzu_store.dialects import foreign, text, times
from namzu_store.format.spend import Spend
from namzu_store.model import Body
from namzu_store.transfer.importers.copilot import lines, usage
from namzu_store.transfer.importers.copilot.lines import Line
from namzu_store.transfer.importers.events import Call, Compaction, Context, Event, Message, TurnEnd

_NO_RESULT = "The tool was interrupted."


class Setting(msgspec.Struct, array_like=True, frozen=True):
    """What a conversation that is at rest needs in order to go on."""

    at: str
    model: str | None = None
    branch: str | None = None


class _Request(msgspec.Struct):
    key: str
    name: str
    at: str


class Conversation:
    """Lines from before `own_from` are a fork's copies. A sub-agent has a `task`, maybe empty."""

    def __init__(self, name: str, setting: Setting, own_from: str, task: str | None = None) -> None:
        self._name, self._own_from = name, own_from
        self._task, self._is_child = task, task is not None
        self._at, self._model, self._branch = setting.at, setting.model, setting.branch
        self._requests: dict[str, _Request] = {}
        self._calls: list[Call] = []
        self._ending: TurnEnd | None = None
        self._thought = self._last_thought = ""
        self._context = Context([])
        self._compacting_from: int | None = None

    @property
    def setting(self) -> Setting | None:
        """None while something is under way."""
        waits = self._requests or self._calls or self._ending or self._thought
        if waits or self._compacting_from is not None:
            return None
        return Setting(self._at, self._model, self._branch)

    @property
    def context(self) -> Context:
        """A rewind cuts lines off the file, so a log may have messages that are no longer in it."""
        return self._context

    def take(self, line: Line, offset: int) -> Iterator[Event]:
        data, self._at = line.data, times.when(line.timestamp, self._at)
        key = f"{line.id if isinstance(line.id, str) else offset}/{line.type}"
        match line.type:
            case "user.message":
                yield from self._from_user(key, data)
            case "assistant.message":
                yield from self._answer(key, data)
            case "assistant.reasoning" if data.get("content") != self._last_thought:
                self._thought = text.words(data.get("content"))
            case "session.usage_record":
                record = data.get("usage")
                self._calls += self.call(key, foreign.name(record, "model"), usage.spent(record))
            case "tool.execution_complete":
                yield from self._result(key, data)
            case "tool.user_requested":
                command = foreign.text(data, "arguments", "command")
                yield from self._added(key, f"! {command or text.words(data.get('arguments'))}")
            case "system.notification" | "skill.context_delivered":
                yield from self._added(key, text.words(data.get("content")))
            case _:
                yield from self._happening(key, line.type, data)

    def _happening(self, key: str, kind: str, data: dict[str, Any]) -> Iterator[Event]:
        match kind:
            case "session.start" | "session.resume":
                if self._requests and not self._ending:
                    self._ending = TurnEnd(
                        "interrupted", max(r.at for r in self._requests.values())
                    )
                yield from self.settle()
                self._compacting_from = None
                self._choose(foreign.name(data, "selectedModel"))
                self._branch = foreign.name(data, "context", "branch") or self._branch
            case "session.context_changed":
                self._branch = foreign.name(data, "branch") or self._branch
            case "session.model_change":
                self._choose(foreign.name(data, "newModel"))
            case "session.error" | "subagent.failed":
                error = foreign.text(data, "message") or foreign.text(data, "error") or ""
                self._ending = self._ending or TurnEnd("error", self._at, error)
            case "abort" | "subagent.completed" if kind == "abort" or data.get("cancelled") is True:
                self._ending = TurnEnd("cancelled", self._at)
            case "session.compaction_start":
                self._compacting_from = len(self._context.keep)
            case "session.compaction_complete":
                yield from self._compacted(key, data)
            case "session.context_cleared":
                self._context = Context([])
                yield Compaction(key, self._at, "clear")

    def call(
        self, key: str, model: str | None, spent: Spend, *, is_sum: bool = False
    ) -> list[Call]:
        """The call of the last line, unless that is a copy or took nothing."""
        if self._at < self._own_from or not spent.tokens:
            return []
        return [Call(f"{self._name}/{key}", self._at, model or self._model, spent, is_sum)]

    def settle(self) -> Iterator[Event]:
        """Give what was held back. An ending is, since Copilot may go on after an error."""
        yield from self._calls
        ending, requests = self._ending, self._requests
        self._calls, self._ending, self._requests, self._thought = [], None, {}, ""
        if ending:
            for call_id, request in requests.items():
                body = lines.result(call_id, _NO_RESULT, is_error=True)
                yield self._message(request.key, body, at=ending.at)
            yield ending

    def _choose(self, model: str | None) -> None:
        self._model = model if model not in (None, "auto") else self._model

    def _message(self, key: str, body: Body, at: str | None = None, **more: Any) -> Message:
        at = at or self._at
        self._context.keep.append(key)
        return Message(key, at, body, is_inherited=at < self._own_from, branch=self._branch, **more)

    def _added(self, key: str, content: str) -> Iterator[Event]:
        if self._ending:
            yield from self.settle()
        if content:
            yield self._message(key, {"role": "user", "content": content}, is_context=True)

    def _from_user(self, key: str, data: dict[str, Any]) -> Iterator[Event]:
        is_prompt, self._task = lines.is_prompt(data, of_child=self._is_child), None
        if is_prompt or self._ending:
            yield from self.settle()
        yield self._message(
            key, lines.from_user(data), is_prompt=is_prompt, is_context=not is_prompt
        )

    def _answer(self, key: str, data: dict[str, Any]) -> Iterator[Event]:
        if task := self._task:  # earlier releases have it only in the parent's tool call
            yield self._message("task", {"role": "user", "content": task}, is_prompt=True)
        if self._ending and self._ending.status == "error":
            self._ending = None
        self._choose(foreign.name(data, "model"))
        self._last_thought = text.words(data.get("reasoningText")) or self._thought
        self._task, self._thought = None, ""
        body = lines.answer(data, self._last_thought)
        if body["content"] or len(body) > 2:
            yield self._message(key, body, model=self._model)
        for asked in text.tool_calls(body):
            self._requests[asked.id] = _Request(f"{key}/{asked.id}", asked.name or "", self._at)
        yield from self._calls or self.call(key, *usage.output_of(data))
        self._calls = []

    def _result(self, key: str, data: dict[str, Any]) -> Iterator[Event]:
        call_id, said = foreign.text(data, "toolCallId") or "", lines.output(data)
        request = self._requests.pop(call_id, None)
        body = lines.result(call_id, said, is_error=lines.failed(data, said))
        if request:
            took = max(0, times.milliseconds(self._at) - times.milliseconds(request.at))
            yield self._message(request.key, body, tool=(request.name, took))
        elif data.get("isUserRequested") is True:
            yield from self._added(key, said)
        else:
            yield self._message(key, body)

    def _compacted(self, key: str, data: dict[str, Any]) -> Iterator[Event]:
        """The agent may have gone on while the summary was written."""
        start, self._compacting_from = self._compacting_from, None
        summary, used = text.words(data.get("summaryContent")), data.get("compactionTokensUsed")
        yield from self.call(key, foreign.name(used, "model"), usage.spent(used))
        if summary and data.get("success") is not False:
            keep = [] if start is None else self._context.keep[start:]
            self._context = Context(keep, [{"role": "user", "content": summary}])
            yield Compaction(key, self._at, "summary", list(keep), self._context.summary)
