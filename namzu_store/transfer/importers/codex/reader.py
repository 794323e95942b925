"""Turns a thread's lines into events, one line at a time."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from namzu_store.dialects import foreign, times
from namzu_store.format import ids
from namzu_store.transfer.importers.codex import kinds, usage
from namzu_store.transfer.importers.codex.history import History, replacement_in
from namzu_store.transfer.importers.codex.inheritance import Inheritance, Progress
from namzu_store.transfer.importers.codex.items import Items, Piece, name_of_sealed_task
from namzu_store.transfer.importers.codex.rollouts import Line, Rollout
from namzu_store.transfer.importers.events import Call, Event, Message, TurnEnd, Unknown

_ERRORS_OUTSIDE_A_TURN = ("thread_rollback_failed", "active_turn_not_steerable")


class State(Struct, array_like=True):
    """All that a reader needs to go on, apart from the history.

    Attributes:
        repeats: How often each line has come, by its digest.
        ending: How the turn ended, if badly. It waits, since context may still be added to it.
    """

    at: str
    model: str | None = None
    branch: str | None = None
    title: str = ""
    repeats: dict[str, int] = {}
    ending: TurnEnd | None = None
    items: Items = field(default_factory=Items)
    counters: usage.Counters = field(default_factory=usage.Counters)
    progress: Progress = field(default_factory=Progress)


def needs_history(line: Line) -> bool:
    """Whether the line's effect depends on messages that a `State` does not hold."""
    if line.type == "compacted":
        return replacement_in(line.payload) is None
    return line.type == "event_msg" and line.kind == "thread_rolled_back"


def _fails_the_turn(error: dict[str, Any]) -> bool:
    return not any(name in str(error.get("codex_error_info")) for name in _ERRORS_OUTSIDE_A_TURN)


class Reader:
    """`first` is the thread's first rollout, and `original` the path of its parent's."""

    def __init__(
        self, first: Rollout, original: str | None, state: State, history: History
    ) -> None:
        self.state, self.history, self.thread = state, history, first.thread
        self._inheritance = Inheritance(first, original, state.progress)

    def take(self, line: Line, *, is_foreign: bool = False) -> Iterator[Event]:
        """`is_foreign`: the line is in another thread's rollout, from which this one goes on."""
        state, payload = self.state, line.payload
        is_copy = is_foreign or self._inheritance.is_copy(line)
        match line.type:
            case "response_item":
                if line.kind and line.kind not in kinds.ITEMS:
                    yield Unknown(f"response_item/{line.kind}")
                key = self._key(line)
                yield from self._messages(line, key, state.items.pieces(payload, key), is_copy)
            case "event_msg":
                yield from self._event(line, is_copy)
            case "inter_agent_communication":
                yield from self._messages(line, self._key(line), state.items.mail(payload), is_copy)
            case "inter_agent_communication_metadata":
                state.items.mail_is_task = payload.get("trigger_turn") is True
            case "turn_context":
                state.model = foreign.name(payload, "model") or state.model
            case "session_meta" if is_foreign or payload.get("id", self.thread) == self.thread:
                state.branch = foreign.name(payload, "git", "branch") or state.branch
            case "token_usage_record":
                spent = state.counters.take_record(payload)
                if not is_copy:
                    name = foreign.text(payload, "response_id") or self._at(line)
                    total = usage.spent(payload, "thread_token_usage")
                    yield Call(f"{name}/{total.tokens}", self._at(line), state.model, spent)
            case "compacted":
                yield self.history.compact(payload, self._key(line), self._at(line))
            case other if other not in kinds.LINES:
                yield Unknown(other)

    def _at(self, line: Line) -> str:
        return times.when(line.timestamp, self.state.at)

    def _key(self, line: Line) -> str:
        """Lines have no ids, and their numbers change when a file is edited.

        Logs hold ids that were derived from these keys, so they must never change.
        """
        digest = ids.derived_id(self.thread, str(line.timestamp), foreign.likeness(line.payload))
        repeats = self.state.repeats
        repeats[digest] = repeats.pop(digest, 0) + 1  # so that the newest are last
        return f"{digest}/{repeats[digest]}"

    def _messages(
        self, line: Line, key: str, pieces: list[Piece], is_copy: bool
    ) -> Iterator[Event]:
        state = self.state
        state.at = self._at(line)
        if state.ending and any(piece.is_prompt for piece in pieces):
            yield state.ending
            state.ending = None
        for piece in pieces:
            is_answer = piece.body["role"] == "assistant"
            if not (is_copy or piece.is_context):
                self._inheritance.note_own_message(is_answer=is_answer)
            if piece.is_prompt and not (is_copy or state.title):
                state.title = name_of_sealed_task(line.payload)
            self.history.add(key + piece.suffix, piece)
            yield Message(
                key + piece.suffix,
                state.at,
                piece.body,
                piece.is_prompt,
                piece.is_context,
                model=state.model if piece.is_prompt or is_answer else None,
                is_inherited=is_copy,
                branch=state.branch,
                part_of=key if piece.suffix else None,
            )

    def _event(self, line: Line, is_copy: bool) -> Iterator[Event]:
        state, event = self.state, line.payload
        match line.kind:
            case "token_count":
                spent, is_sum = state.counters.take_event(event)
                if spent.tokens and not (is_copy or self._inheritance.is_replayed_count(line)):
                    at, total = self._at(line), usage.total_in(event)
                    yield Call(f"{at}/{total.tokens}", at, state.model, spent, is_sum)
            case "turn_aborted" if not is_copy:
                state.ending = TurnEnd("cancelled", self._at(line))
            case "task_complete" | "turn_complete" if event.get("error") and not is_copy:
                said = foreign.text(event, "error", "message") or ""
                state.ending = TurnEnd("error", self._at(line), said)
            case "error" if _fails_the_turn(event) and not is_copy:
                state.ending = TurnEnd(
                    "error", self._at(line), foreign.text(event, "message") or ""
                )
            case "thread_rolled_back":
                turns = foreign.count(event, "num_turns")
                yield from self.history.roll_back(turns, self._key(line), self._at(line))
            case "thread_name_updated" if not is_copy:
                state.title = foreign.text(event, "thread_name") or state.title
            case known if known in kinds.EVENTS:
                state.items.note_event(event)
            case other:
                yield Unknown(f"event_msg/{other}")
