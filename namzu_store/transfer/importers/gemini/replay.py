"""Plays a chat's lines as Gemini CLI does when it resumes, and tells what happened.

The file is a log of changes to a list of messages. A line adds one, replaces the one with its id,
or takes some out. A compression adds a summary and copies of the recent messages under new ids,
and only then takes out all the old ones. So messages are held back until the model's next answer,
or the next removal, shows what they were.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

import msgspec

from namzu_store.dialects import foreign, google, times
from namzu_store.format.fold import BRANCH
from namzu_store.model import Body, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import (
    Bookmark,
    Compaction,
    Context,
    Event,
    Message,
    Rewind,
    Title,
    TurnEnd,
    Unknown,
)
from namzu_store.transfer.importers.gemini import chats, messages
from namzu_store.transfer.importers.gemini.chats import Chat, Line
from namzu_store.transfer.importers.turn_models import with_models

_NOTICES = ("info", "warning", "error")


class _State(msgspec.Struct, array_like=True):
    """Reading goes on at the first message that was held back, which may yet be written again."""

    position: files.Position
    at: str
    answered_at: str
    results: dict[str, str]
    earlier_sizes: list[int]


class _Entry(msgspec.Struct, gc=False):
    """A message in the program's list. `keys` are of what it told; a copy has `bodies` instead."""

    is_answer: bool
    keys: list[str] = []
    bodies: list[Body] = []


def all_events(parts: list[Chat], problems: list[Problem]) -> Iterator[Event]:
    """Earlier releases went on in a new file at times, and resumed with that one alone."""
    replay = _Replay(parts, parts[0].started_at, "", {})
    for chat in parts:
        yield from with_models(replay.play(chat, problems, files.START))
    yield replay.context()


def new_events(parts: list[Chat], problems: list[Problem], saved: bytes) -> Iterator[Event] | None:
    state, chat = msgspec.msgpack.decode(saved, type=_State), parts[-1]
    is_same = not chat.is_document and state.earlier_sizes == _earlier_sizes(parts)
    if not (is_same and files.only_grew(chat.path, state.position)):
        return None
    new = chats.lines(chat.path, [], state.position)
    if any(_reaches_back(record.value, state.answered_at) for record in new):
        return None
    replay = _Replay(parts, state.at, state.answered_at, state.results)
    return with_models(replay.play(chat, problems, state.position))


def _earlier_sizes(parts: list[Chat]) -> list[int]:
    return [os.path.getsize(chat.path) for chat in parts[:-1]]


def _reaches_back(line: Line, answered_at: str) -> bool:
    change = line.get("$patch") or line.get("$set") or line
    if not isinstance(change, dict):
        return False
    if change.keys() & {"$rewindTo", "removeIds", "messages"} or chats.is_environment(line):
        return True
    if messages.is_from_model(line):
        return times.when(line.get("timestamp"), "") <= answered_at
    return any(map(messages.is_summary, chats.objects(change.get("updates"))))


def _id_of(message: Line) -> str:
    return foreign.text(message, "id") or foreign.likeness(message.get("timestamp"))


class _Replay:
    def __init__(
        self, parts: list[Chat], at: str, answered_at: str, results: dict[str, str]
    ) -> None:
        self._parts, self._chat = parts, parts[0]
        self._at, self._answered_at = at, answered_at
        self._results = results
        """The keys of the last answer's results, by their calls."""
        self._listed: dict[str, _Entry | None] = {}
        """By id, in order. None is a notice."""
        self._environment: list[str] = []
        """Its keys. It stays through all but a compression, since the program makes it anew."""
        self._held: dict[str, Line] = {}
        self._held_from = (0, 1)
        self._ending: TurnEnd | None = None
        self._unanswered: str | None = None
        self._cuts = 0

    def play(self, chat: Chat, problems: list[Problem], since: files.Position) -> Iterator[Event]:
        self._chat, self._listed, self._environment = chat, {}, []
        end = since.offset, since.line
        for record in chats.lines(chat.path, problems, since):
            if not self._held:
                self._held_from = record.start
            yield from self._line(record.value, record.start)
            end = record.end
        if chat is self._parts[-1] and not chat.is_document:
            position = files.position(chat.path, self._held_from if self._held else end)
            sizes = _earlier_sizes(self._parts)
            state = _State(position, self._at, self._answered_at, self._results, sizes)
            yield Bookmark(msgspec.msgpack.encode(state))
        # The file may end in the middle of a compression.
        sure = messages.start_of_copies(list(self._held.values()), chat.started_at)
        self._held = dict(islice(self._held.items(), sure))
        yield from self._release()
        yield from self._end_turn()

    def context(self) -> Context:
        entries = list(filter(None, self._listed.values()))
        keys = [key for entry in entries for key in entry.keys]
        return Context(self._environment + keys, [b for entry in entries for b in entry.bodies])

    def _line(self, line: Line, start: tuple[int, int]) -> Iterator[Event]:
        if isinstance(target := line.get("$rewindTo"), str):
            later = takewhile(lambda key: key != target, reversed(self._listed))
            yield from self._remove([*later, target])
        elif isinstance(patch := line.get("$patch"), dict):
            yield from self._patch(patch)
        elif isinstance(changed := line.get("$set"), dict):
            yield from self._header(changed, start)
            listed = set(map(_id_of, chats.objects(changed.get("messages"))))
            if listed - {chats.ENVIRONMENT_ID}:  # a resume may write that alone, and then all
                yield from self._remove(self._listed.keys() - listed)
        elif "type" in line:
            yield from self._add(line, start)
        elif "sessionId" in line or "messages" in line:
            yield from self._header(line, start)
        else:
            yield Unknown(min(line, default="{}"))

    def _header(self, header: Line, start: tuple[int, int]) -> Iterator[Event]:
        summary = foreign.text(header, "summary")
        if summary and not self._chat.parent:  # a sub-agent's is its result
            yield Title(summary)
        for message in chats.objects(header.get("messages")):
            if _id_of(message) not in self._listed:
                yield from self._add(message, start)

    def _add(self, message: Line, start: tuple[int, int]) -> Iterator[Event]:
        key, is_spoken = _id_of(message), chats.is_spoken(message)
        if not is_spoken and message.get("type") not in _NOTICES:
            yield Unknown(foreign.text(message, "type") or "no type")
            return
        if key not in self._held and messages.is_from_model(message):
            yield from self._release()
            self._held_from = start
        self._held[key] = message
        if key != chats.ENVIRONMENT_ID:
            self._listed.setdefault(key, _Entry(chats.is_answer(message)) if is_spoken else None)

    def _patch(self, patch: Line) -> Iterator[Event]:
        """Its updates mostly respell what is there, or cut outputs that are better kept whole.

        But a sub-agent's compression writes the new messages over the first of the old.
        """
        removed = patch.get("removeIds")
        gone = list(map(str, removed)) if isinstance(removed, list) else []
        updates = {_id_of(update): update for update in chats.objects(patch.get("updates"))}
        if self._chat.parent and messages.is_summary(updates.get(self._first(), {})):
            yield from self._release()
            yield self._compact({key: updates[key] for key in self._listed if key in updates})
        else:
            yield from self._remove(gone)

    def _first(self) -> str:
        return next((key for key, entry in self._listed.items() if entry), "")

    def _remove(self, ids: Iterable[str]) -> Iterator[Event]:
        gone = self._listed.keys() & ids
        if not gone:
            return
        left = (key for key, entry in self._listed.items() if entry and key not in gone)
        first_left = next(left, "")
        if self._first() in gone and self._is_copy(first_left):
            copies = {key: self._held.pop(key) for key in (first_left, *left) if key in self._held}
            yield from self._release()
            yield self._compact(copies)
            return
        yield from self._release()
        last = self._last_key()
        if self._unanswered in gone:  # a notice may yet say why
            self._ending = self._ending or TurnEnd("interrupted", self._at)
        had_copies = [entry for key in gone if (entry := self._listed.pop(key)) and entry.bodies]
        if had_copies or self._last_key() != last:
            yield Rewind(self._next_cut(), self._at, self._last_key())
        if had_copies:
            now = self.context()
            yield Compaction(self._next_cut(), self._at, BRANCH, now.keep, now.summary)

    def _is_copy(self, key: str) -> bool:
        return key in self._held and not messages.is_from_model(self._held[key])

    def _last_key(self) -> str | None:
        told = (entry.keys for entry in reversed(self._listed.values()) if entry and entry.keys)
        return next(told, [None])[-1]

    def _next_cut(self) -> str:
        self._cuts += 1
        return f"{self._chat.started_at}/{self._cuts}"

    def _compact(self, copies: dict[str, Line]) -> Compaction:
        """Without a summary, the program has cut long outputs or loaded a saved chat."""
        before, self._listed, self._environment = self._listed, {}, []
        for key, copy in copies.items():
            self._at = times.when(copy.get("timestamp"), self._at)
            if (entry := before[key]) and not chats.is_environment(copy):
                bodies = google.messages(chats.parts(copy), is_answer=entry.is_answer)
                self._listed[key] = _Entry(entry.is_answer, bodies=bodies)
        strategy = "summary" if any(map(messages.is_summary, copies.values())) else "rewrite"
        if last := next(reversed(self._listed.values()), None):  # its results are not copied
            asked = [call["id"] for body in last.bodies for call in body.get("toolCalls", ())]
            last.keys = [self._results[call] for call in asked if call in self._results]
        now = self.context()
        return Compaction(self._next_cut(), self._at, strategy, now.keep, now.summary)

    def _release(self) -> Iterator[Event]:
        held, self._held = self._held, {}
        sent = messages.responses(part for one in held.values() for part in chats.parts(one))
        for key, message in held.items():
            self._at = times.when(message.get("timestamp"), self._at)
            if not chats.is_spoken(message):
                self._ending = messages.ending(self._at, message) or self._ending
                continue
            is_inherited = bool(self._chat.copied_from) and self._at < self._chat.started_at
            keys = entry.keys if (entry := self._listed.get(key)) else self._environment
            for told in self._told(key, message, sent):
                if told.is_prompt:
                    self._unanswered = key
                    yield from self._end_turn()
                told.is_inherited = is_inherited
                keys.append(told.message_key or told.key)
                yield told
            if messages.is_from_model(message):
                self._ending, self._answered_at = None, max(self._answered_at, self._at)
                call = messages.call(f"{self._chat.name}/{key}", self._at, message)
                if call and not is_inherited:
                    yield call

    def _told(self, key: str, message: Line, sent: dict[str, google.Part]) -> list[Message]:
        if chats.is_answer(message):
            self._unanswered = None
            results = list(messages.results(key, self._at, message, sent))
            self._results = {one.body["toolCallId"]: one.message_key or "" for one in results}
            return [messages.answer(key, self._at, message), *results]
        given = messages.responses(chats.parts(message))
        new = [part for call_id, part in given.items() if call_id not in self._results]
        results = [messages.result(key, self._at, part) for part in new]
        return [*results, *messages.said(key, self._at, message)]

    def _end_turn(self) -> Iterator[Event]:
        ending, self._ending = self._ending, None
        if ending:
            yield ending
