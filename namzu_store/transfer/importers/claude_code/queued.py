"""Prompts typed during a turn.

Each is an `enqueue`. A `dequeue` makes it an ordinary user line. A `remove` hands it to the running
turn, and only newer releases then write it again, as an attachment.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from namzu_store import values
from namzu_store.dialects import foreign, text
from namzu_store.dialects.claude import Line
from namzu_store.format import ids

_LONGEST = 64


class Queued(Struct, frozen=True):
    key: str
    words: str
    content: bytes
    """JSON."""
    stage: Literal["waiting", "removed", "attached"] = "waiting"


class Queue(Struct, frozen=True):
    items: tuple[Queued, ...] = ()

    def after(self, line: Line) -> "Queue":
        """What a `queue-operation` line makes of it."""
        words = _words(line.content)
        if line.operation == "enqueue":
            key = ids.derived_id("queued", str(line.timestamp), words)
            item = Queued(key, words, values.dumps(values.scrubbed(line.content)))
            return Queue((*self.items[1 - _LONGEST :], item))
        waiting = [item for item in self.items if item.stage != "removed"]
        if line.operation == "popAll":  # back into the editor
            return Queue(self.removed)
        named = (item for item in waiting if not words or item.words == words)
        first = next(named, None) if line.operation in ("dequeue", "remove") else None
        is_handed_over = first and line.operation == "remove" and first.stage == "waiting"
        return self._with(
            first, replace(first, stage="removed") if first and is_handed_over else None
        )

    def attach(self, content: object) -> tuple["Queue", str | None]:
        """Notes that the transcript has the prompt itself. Gives its key, if it was queued."""
        words = _words(content)
        item = next((i for i in self.items if i.words == words and i.stage != "attached"), None)
        if item is None:
            return self, None
        awaits_remove = replace(item, stage="attached") if item.stage == "waiting" else None
        return self._with(item, awaits_remove), item.key

    @property
    def removed(self) -> tuple[Queued, ...]:
        return tuple(item for item in self.items if item.stage == "removed")

    def without_removed(self) -> "Queue":
        return Queue(tuple(item for item in self.items if item.stage != "removed"))

    def _with(self, old: Queued | None, new: Queued | None) -> "Queue":
        return Queue(tuple(filter(None, (new if item is old else item for item in self.items))))


def _words(content: object) -> str:
    return foreign.text(text.words(content).strip()) or ""
