"""One pass over a chat, from its start or from a bookmark. Its lines form a tree."""

import copy
from collections.abc import Iterable, Iterator

import msgspec

from namzu_store.dialects import foreign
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
)
from namzu_store.transfer.importers.qwen import lines, usage
from namzu_store.transfer.importers.qwen.conversation import Chat, Conversation, State
from namzu_store.transfer.importers.qwen.lines import Line
from namzu_store.transfer.importers.turn_models import with_models


class _Saved(msgspec.Struct, array_like=True):
    state: State
    leaf: str | None = None
    position: files.Position = files.START


class _Node(msgspec.Struct, gc=False):
    """A line, with the keys of its messages or the summary of its compression."""

    parent: "_Node | None"
    keys: list[str] = []
    summary: list[Body] = []

    @property
    def last_key(self) -> str | None:
        """Of the last message on the path to here."""
        node = self
        while node.parent and not node.keys:
            node = node.parent
        return node.keys[-1] if node.keys else None


class Transcript:
    def __init__(self, chat: Chat, problems: list[Problem]) -> None:
        self._chat, self._problems = chat, problems

    def events(self) -> Iterator[Event]:
        reader = self._from_the_start()
        yield from with_models(reader.events(self._problems))
        keep, summary = reader.branch()
        if lost := set(keep) - reader.uncompacted:  # it went back to before a compression
            keep = [key for key in keep if key not in lost]
            again = self._from_the_start().events([])
            summary += [one.body for one in again if isinstance(one, Message) and _key(one) in lost]
        if summary != reader.last_summary:
            yield Compaction(f"{reader.last_rewind}/context", reader.at, BRANCH, keep, summary)
        yield Context(keep, summary)

    def resume(self, state: bytes) -> list[Event] | None:
        saved, problems = msgspec.msgpack.decode(state, type=_Saved), list[Problem]()
        if not files.only_grew(self._chat.path, saved.position):
            return None
        reader = _Reader(self._chat, saved)
        events = list(with_models(reader.events(problems)))
        if reader.needs_earlier:
            return None
        self._problems += problems
        return events

    def _from_the_start(self) -> "_Reader":
        return _Reader(self._chat, _Saved(State(self._chat.at, usage.Repeats())))


def _key(message: Message) -> str:
    return message.message_key or message.key


class _Reader:
    """Follows the tree, while a `Conversation` says what is in it.

    Attributes:
        uncompacted: The keys of the messages since the last compression, on whichever branch.
        last_summary: Of that compression.
        needs_earlier: Whether a line hangs from another than the one before it.
    """

    def __init__(self, chat: Chat, saved: _Saved) -> None:
        self._chat, self._since, self._leaf_id = chat, saved.position, saved.leaf
        self._conversation = Conversation(chat, saved.state)
        self._nodes: dict[str, _Node] = {}
        self._leaf = _Node(None)
        self.uncompacted: set[str] = set()
        self.last_summary: list[Body] = []
        self.last_rewind = ""
        self.needs_earlier = False

    @property
    def at(self) -> str:
        return self._conversation.state.at

    def events(self, problems: list[Problem]) -> Iterator[Event]:
        conversation, path = self._conversation, self._chat.path
        saved, rest = self._saved(), (self._since.offset, self._since.line)
        since_rest: list[Event] = []
        for record in files.records(path, Line, problems, self._since):
            if record.value.get("subtype") in lines.OUTSIDE_THE_TREE:
                continue
            since_rest += self._line(record.value, record.start[0])
            if conversation.is_at_rest:
                saved, rest = self._saved(), record.end
                yield from since_rest
                since_rest.clear()
        saved.position = files.position(path, rest)
        yield Bookmark(msgspec.msgpack.encode(saved))
        yield from since_rest
        yield from self._noted(conversation.release())
        yield from conversation.end_turn()

    def branch(self) -> tuple[list[str], list[Body]]:
        """The keys on the path to the last line since a compression, and that one's summary."""
        path = [self._leaf]
        while path[-1].parent and not path[-1].summary:
            path.append(path[-1].parent)
        return [key for node in reversed(path) for key in node.keys], list(path[-1].summary)

    def _saved(self) -> _Saved:
        state = copy.copy(self._conversation.state)
        state.repeats = copy.copy(state.repeats)
        return _Saved(state, self._leaf_id)

    def _line(self, line: Line, offset: int) -> Iterator[Event]:
        key = foreign.text(line, "uuid") or f"@{offset}"
        if key in self._nodes and key != self._leaf_id:
            return
        if key != self._leaf_id:
            yield from self._branch_off(key, line)
        if key != self._leaf_id and "uuid" in line:
            self._leaf = self._nodes[key] = _Node(self._leaf)
            self._leaf_id = key
        yield from self._noted(self._conversation.take(key, line))

    def _branch_off(self, key: str, line: Line) -> Iterator[Event]:
        """A line whose parent is lost follows the one before."""
        given = foreign.text(line, "parentUuid") if "parentUuid" in line else self._leaf_id
        if given == self._leaf_id:
            return
        self.needs_earlier = True
        parent = self._nodes.get(given) if given else _Node(None)
        if parent is None:
            return
        yield from self._noted(self._conversation.release())
        if parent.last_key != self._leaf.last_key:
            yield from self._conversation.end_turn()
            yield Rewind(f"{key}/rewind", self.at, parent.last_key)
        self._leaf, self.last_rewind = parent, key

    def _noted(self, events: Iterable[Event]) -> Iterator[Event]:
        """An answer comes late, but belongs to its own line."""
        for event in events:
            if isinstance(event, Message):
                key = _key(event)
                self._nodes.get(key, self._leaf).keys.append(key)
                self.uncompacted.add(key)
            elif isinstance(event, Compaction):
                self._leaf.summary = self.last_summary = event.summary
                self.uncompacted.clear()
            yield event
