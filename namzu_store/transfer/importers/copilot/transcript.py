"""One pass over a session's file, from its start or from a bookmark."""

from collections.abc import Iterator

import msgspec

from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.copilot.children import Child, Children
from namzu_store.transfer.importers.copilot.conversation import Conversation, Setting
from namzu_store.transfer.importers.copilot.lines import Line
from namzu_store.transfer.importers.copilot.usage import Sums
from namzu_store.transfer.importers.events import Bookmark, Event, Title, Unknown
from namzu_store.transfer.importers.turn_models import with_models


class _State(msgspec.Struct, array_like=True):
    """Of a place where neither the main agent nor a sub-agent has anything under way."""

    setting: Setting
    sums: Sums
    position: files.Position = files.START


class Transcript:
    """Gives the main agent's events. Lines from before `own_from` are a fork's copies.

    Attributes:
        children: The sub-agents in the lines that were last read.
    """

    def __init__(
        self, path: str, name: str, at: str, own_from: str, title: str, problems: list[Problem]
    ) -> None:
        self._path, self._name, self._at, self._own_from = path, name, at, own_from
        self._title, self._problems = title, problems
        self.children: list[Child] = []

    def events(self) -> Iterator[Event]:
        state = _State(Setting(self._at), Sums())
        main = Conversation(self._name, state.setting, self._own_from)
        yield from with_models(self._read(state, main, Children(), self._problems))
        yield main.context

    def resume(self, saved: bytes) -> list[Event] | None:
        state = msgspec.msgpack.decode(saved, type=_State)
        if not files.only_grew(self._path, state.position):
            return None
        main = Conversation(self._name, state.setting, self._own_from)
        children, problems = Children(), list[Problem]()
        events = list(with_models(self._read(state, main, children, problems)))
        if children.lacks_start:
            return None
        self._problems += problems
        return events

    def _read(
        self, state: _State, main: Conversation, children: Children, problems: list[Problem]
    ) -> Iterator[Event]:
        self.children, sums = children.all, msgspec.structs.replace(state.sums)
        rest: tuple[int, int] | None = None
        since_rest: list[Event] = []
        for record in files.records(self._path, Line, problems, state.position):
            line = record.value
            sums.note(line)
            if not line.is_known:
                since_rest.append(Unknown(line.type))
            elif not children.claim(record, self._at):
                since_rest += main.take(line, record.start[0])
                if line.type == "session.shutdown":
                    for model, spent in sums.uncounted(line.data):
                        key = f"{line.id or record.start[0]}/{model}"
                        since_rest += main.call(key, model, spent, is_sum=True)
            if not children.running and (setting := main.setting):
                state, rest = _State(setting, msgspec.structs.replace(sums)), record.end
                yield from since_rest
                since_rest.clear()
        if rest:
            state.position = files.position(self._path, rest)
        yield Bookmark(msgspec.msgpack.encode(state))
        yield from since_rest
        yield from main.settle()
        yield Title(self._title)
