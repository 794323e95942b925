"""Turns the entries of a pi session into events, from the file's start or from a bookmark."""

from collections import Counter
from collections.abc import Generator, Iterator

import msgspec

from namzu_store.dialects import foreign, text, times
from namzu_store.format.fold import BRANCH
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import (
    Bookmark,
    Call,
    Compaction,
    Context,
    Event,
    Message,
    Rewind,
    Title,
    TurnEnd,
    Unknown,
)
from namzu_store.transfer.importers.pi import messages, tree
from namzu_store.transfer.importers.pi.messages import Entry

_KINDS = (
    "message", "custom_message", "branch_summary", "compaction", "session_info", "model_change",
    "thinking_level_change", "label", "custom",
)  # fmt: skip
_ENDINGS = {"aborted": "cancelled", "error": "error"}


class _State(msgspec.Struct, array_like=True):
    at: str
    position: files.Position = files.START
    latest: str = ""
    leaf: str | None = None
    model: str | None = None
    ending: TurnEnd | None = None
    """Held until the next prompt, since pi may try a failed call again."""


class Transcript:
    """A fork begins with copies of its original's entries, which keep their times."""

    def __init__(
        self, path: str, name: str, at: str, problems: list[Problem], *, is_fork: bool
    ) -> None:
        self._path, self._name, self._at, self._problems = path, name, at, problems
        self._own_from = at if is_fork else ""

    def events(self) -> Iterator[Event]:
        reader = self._reader(_State(self._at))
        yield from reader.events(self._path, self._problems)
        yield from self._context(reader)

    def resume(self, saved: bytes) -> list[Event] | None:
        state, problems = msgspec.msgpack.decode(saved, type=_State), list[Problem]()
        if not files.only_grew(self._path, state.position):
            return None
        reader = self._reader(state)
        events = list(reader.events(self._path, problems))
        if reader.needs_earlier:
            return None
        self._problems += problems
        return events

    def _reader(self, state: _State) -> "_Reader":
        return _Reader(state, self._name, self._own_from)

    def _context(self, reader: "_Reader") -> Iterator[Event]:
        branch = tree.branch_to(reader.leaf)
        summary, keep = branch.summary, branch.keys
        gone = [place for place, key in enumerate(keep, 1) if key not in reader.uncompacted]
        if gone:  # the conversation went back to before a compaction
            restored, keep = set(keep[: gone[-1]]), keep[gone[-1] :]
            summary += [
                event.body
                for event in self._reader(_State(self._at)).events(self._path, [])
                if isinstance(event, Message) and event.key in restored
            ]
        if gone or branch.compaction is not reader.compaction:
            yield Compaction(f"{reader.last_cut}/context", reader.state.at, BRANCH, keep, summary)
        yield Context(keep, summary)


class _Reader:
    """One pass over entries.

    Attributes:
        compaction: The last one in the file, on whichever branch.
        uncompacted: The keys of the messages that no compaction has taken out.
        last_cut: The key of the last entry that compacted or went back.
        needs_earlier: Whether an entry cannot be told rightly without those before the bookmark.
    """

    def __init__(self, state: _State, name: str, own_from: str) -> None:
        self.state, self._name, self._own_from = state, name, own_from
        self._read_until = state.latest
        self._nodes: dict[str, tree.Node] = {}
        self._in_order: list[str] = []
        self._keys: Counter[str] = Counter()
        self.leaf: tree.Node | None = None
        self.compaction: tree.Node | None = None
        self.uncompacted: set[str] = set()
        self.last_cut = ""
        self.needs_earlier = False

    def events(self, path: str, problems: list[Problem]) -> Iterator[Event]:
        state, end = self.state, None
        for record in files.records(path, Entry, problems, state.position):
            end, entry = record.end, record.value
            if entry.get("type") == "session":
                state.model = foreign.name(entry, "modelId") or state.model
            elif foreign.text(entry, "id") not in self._nodes:
                yield from self._entry(entry)
        state.position = files.position(path, end) if end else state.position
        yield Bookmark(msgspec.msgpack.encode(state))
        yield from self._end_turn()

    def _key(self, entry: Entry) -> str:
        """Not the entry's id: pi makes those up anew when it opens a file of its first format."""
        state = self.state
        state.at = times.when(entry.get("timestamp"), state.at)
        state.latest = max(state.latest, state.at)
        self.needs_earlier |= state.at <= self._read_until
        self._keys[state.at] += 1
        return f"{state.at}/{self._keys[state.at]}"

    def _entry(self, entry: Entry) -> Iterator[Event]:
        state, key, message = self.state, self._key(entry), messages.fields(entry)
        kind, role = foreign.text(entry, "type"), foreign.text(message, "role")
        said = messages.of_entry(entry, key, state.at)
        parent = yield from self._parent(entry, key)
        node = self._add(entry, key, parent, said)
        if role == "assistant" or kind == "model_change":
            named = foreign.name(message, "responseModel") or foreign.name(message, "model")
            state.model = named or foreign.name(entry, "modelId") or state.model
        elif role == "user":
            yield from self._end_turn()
        is_inherited = state.at < self._own_from
        for one in said:
            one.model, one.is_inherited = state.model, is_inherited
            yield one
        if kind not in _KINDS:
            yield Unknown(kind or "no type")
        elif kind == "message" and role not in messages.ROLES:
            yield Unknown(f"message/{role or 'no role'}")
        elif kind == "compaction":
            yield self._compact(entry, key, node)
        elif kind == "session_info" and not is_inherited:
            yield Title(foreign.text(entry, "name") or "")
        elif role == "assistant":
            status = _ENDINGS.get(foreign.text(message, "stopReason") or "")
            error = foreign.text(message, "errorMessage") or ""
            state.ending = TurnEnd(status, state.at, error) if status else None
            spent = messages.spent(message.get("usage"))
            if spent.tokens and not is_inherited:
                yield Call(f"{self._name}/{key}", state.at, state.model, spent)

    def _parent(self, entry: Entry, key: str) -> Generator[Event, None, tree.Node | None]:
        """The first format has no tree. An entry whose parent is lost follows the one before."""
        given = foreign.text(entry, "parentId") if "parentId" in entry else self.state.leaf
        if given == self.state.leaf:
            return self.leaf
        self.needs_earlier = True
        parent = self._nodes.get(given, self.leaf) if given else None
        if parent is not self.leaf:
            self.last_cut = key
            yield from self._end_turn()
            yield Rewind(f"{key}/rewind", self.state.at, parent.last_key if parent else None)
        return parent

    def _add(
        self, entry: Entry, key: str, parent: tree.Node | None, said: list[Message]
    ) -> tree.Node:
        keys = [message.key for message in said]
        last_key = keys[-1] if keys else parent.last_key if parent else None
        if messages.fields(entry).get("excludeFromContext") is True:
            keys, self.needs_earlier = [], True
        node = self.leaf = tree.Node(foreign.text(entry, "id") or key, parent, keys, last_key)
        self._nodes[node.id], self.state.leaf = node, node.id
        self._in_order.append(node.id)
        self.uncompacted.update(keys)
        return node

    def _compact(self, entry: Entry, key: str, node: tree.Node) -> Compaction:
        node.summary = text.words(entry.get("summary"))
        node.first_kept = foreign.text(entry, "firstKeptEntryId")
        line = foreign.count(entry, "firstKeptEntryIndex")  # the header is 0
        if 0 < line <= len(self._in_order):
            node.first_kept = self._in_order[line - 1]
        branch = tree.branch_to(node)
        self.uncompacted.intersection_update(branch.keys)
        self.compaction, self.last_cut, self.needs_earlier = node, key, True
        return Compaction(key, self.state.at, "summary", branch.keys, branch.summary)

    def _end_turn(self) -> Iterator[Event]:
        ending, self.state.ending = self.state.ending, None
        if ending:
            yield ending
