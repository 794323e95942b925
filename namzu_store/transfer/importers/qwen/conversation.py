"""Turns the lines of a chat into events, with no regard to how they branch."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from namzu_store import values
from namzu_store.dialects import foreign, google, times
from namzu_store.transfer.importers.events import (
    Call,
    Compaction,
    Event,
    Message,
    Title,
    TurnEnd,
    Unknown,
)
from namzu_store.transfer.importers.qwen import lines, usage
from namzu_store.transfer.importers.qwen.lines import Line


class Chat(NamedTuple):
    """A sub-agent's answers name no `model`. `agents` is the folder of the session's sub-agents."""

    path: str
    name: str
    at: str
    model: str | None
    agents: str


class State(msgspec.Struct, array_like=True):
    """What a conversation needs in order to go on, while it holds no answer or call back."""

    at: str
    repeats: usage.Repeats
    ending: TurnEnd | None = None
    """Held until the next prompt, since a failed call may be tried again."""
    command: str | None = None
    """The slash command that the next prompt stands for."""
    took: dict[str, float | None] = {}
    """The last answer's tool calls, and their milliseconds once those are known."""


class _Answer(NamedTuple):
    key: str
    first: Line
    parts: list[google.Part]


class Conversation:
    """An answer may go on in the next lines, so it is held back, and its calls with it."""

    def __init__(self, chat: Chat, state: State) -> None:
        self._chat, self.state = chat, state
        self._answer: _Answer | None = None
        self._calls: list[Call] = []

    @property
    def is_at_rest(self) -> bool:
        return not (self._answer or self._calls)

    def take(self, key: str, line: Line) -> Iterator[Event]:
        kind = line.get("type")
        if kind == "assistant":
            yield from self._assistant(key, line)
        elif kind in ("user", "tool_result"):
            yield from self.release()
            yield from self._said(key, line)
        elif kind == "system":
            yield from self._system(key, line)
        else:
            yield Unknown(foreign.text(line, "type") or "no type")

    def release(self) -> Iterator[Event]:
        answer, calls, self._answer, self._calls = self._answer, self._calls, None, []
        if answer and answer.parts:
            key, line, body = answer.key, answer.first, google.answer(answer.parts)
            model = foreign.name(line, "model") or self._chat.model
            at = times.when(line.get("timestamp"), self.state.at)
            message = Message(f"{key}:{len(answer.parts)}", at, body, message_key=key, model=model)
            yield _placed(message, line)
        yield from calls

    def end_turn(self) -> Iterator[Event]:
        ending, self.state.ending = self.state.ending, None
        if ending:
            yield ending

    def _now(self, line: Line) -> str:
        self.state.at = times.when(line.get("timestamp"), self.state.at)
        return self.state.at

    def _assistant(self, key: str, line: Line) -> Iterator[Event]:
        """A sub-agent writes a line for each tool call. Earlier releases repeat the `uuid`."""
        given, used, held = (
            lines.parts(line.get("message")),
            line.get("usageMetadata"),
            self._answer,
        )
        is_call = "agentId" in line and not used and all("functionCall" in part for part in given)
        if held and not (is_call or held.key == key):
            yield from self.release()
        if self._answer is None:
            self._answer, self.state.took = _Answer(key, line, []), {}
        self._answer.parts.extend(given)
        asked = [google.call_id(part["functionCall"]) for part in given if "functionCall" in part]
        self.state.took, self.state.ending = self.state.took | dict.fromkeys(asked), None
        model = foreign.name(line, "model") or self._chat.model
        self._pay(key, line, model, used, "answer")

    def _pay(
        self, key: str, line: Line, model: str | None, used: object, origin: usage.Origin | None
    ) -> None:
        """With no `origin`, it is telemetry that no answer repeats."""
        at, spent = self._now(line), usage.spent(used, origin or "telemetry")
        if not spent.tokens or "forkedFrom" in line:
            return
        if origin is None or self.state.repeats.is_new(spent, origin):
            self._calls.append(Call(f"{self._chat.name}/{key}", at, model, spent))

    def _said(self, key: str, line: Line) -> Iterator[Event]:
        outcome = line.get("toolCallResult")
        command, self.state.command = self.state.command, None
        for message in lines.said(key, self._now(line), line, command):
            if message.is_prompt:
                yield from self.end_turn()
            elif message.body["role"] == "tool":
                self._add_duration(message, line)
            yield _placed(message, line)
        if foreign.text(outcome, "status") == "cancelled":
            self.state.ending = TurnEnd("cancelled", self.state.at)

    def _add_duration(self, message: Message, line: Line) -> None:
        took = foreign.count(line.get("toolCallResult"), "durationMs")
        took_ms = took or self.state.took.get(message.body["toolCallId"])
        first = next(filter(google.is_response, lines.parts(line.get("message"))))
        if took_ms and (name := foreign.name(first, "functionResponse", "name")):
            message.tool = name, took_ms

    def _system(self, key: str, line: Line) -> Iterator[Event]:
        payload = lines.payload(line)
        match line.get("subtype"):
            case "ui_telemetry":
                if isinstance(event := payload.get("uiEvent"), dict):
                    self._telemetry(key, line, event)
            case "slash_command":
                if payload.get("phase") == "invocation":
                    typed = payload.get("sentToModel") is True and payload.get("rawCommand")
                    self.state.command = values.scrub(typed) if isinstance(typed, str) else None
            case "custom_title":
                if "forkedFrom" not in line:
                    yield Title(foreign.text(payload, "customTitle") or "")
            case "chat_compression":
                if summary := lines.history(payload.get("compressedHistory")):
                    yield from self.release()
                    yield Compaction(key, self._now(line), "summary", [], summary)
            case "agent_bootstrap":
                for place, body in enumerate(lines.history(payload.get("history"))):
                    message = Message(f"{key}/{place}", self._now(line), body, is_inherited=True)
                    message.is_context = body["role"] == "user"
                    yield message
            case "turn_result":
                if (status := payload.get("state")) in ("cancelled", "error"):
                    error = foreign.text(payload, "error", "message") or ""
                    self.state.ending = TurnEnd(str(status), self._now(line), error)
            case subtype if subtype not in lines.BOOKKEEPING:
                yield Unknown(f"system/{foreign.text(line, 'subtype') or 'no subtype'}")

    def _telemetry(self, key: str, line: Line, event: Line) -> None:
        kind, state = (foreign.text(event, "event.name") or "").rpartition(".")[2], self.state
        model, is_main = foreign.name(event, "model"), not usage.is_of_an_agent(event)
        if kind == "api_response" and (is_main or not usage.has_own_file(event, self._chat.agents)):
            self._pay(key, line, model, event, "telemetry" if is_main else None)
        elif kind == "api_error" and is_main:
            error = foreign.text(event, "error_message") or foreign.text(event, "error") or ""
            state.ending = TurnEnd("error", self._now(line), error)
        elif kind == "tool_call" and (call := foreign.text(event, "call_id")) in state.took:
            state.took = state.took | {str(call): foreign.number(event.get("duration_ms"))}


def _placed(message: Message, line: Line) -> Message:
    message.is_inherited, message.branch = "forkedFrom" in line, foreign.name(line, "gitBranch")
    return message
