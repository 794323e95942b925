"""The context that Codex would resume with, as compactions, rollbacks and reverts leave it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from namzu_store.dialects import text
from namzu_store.model import Body
from namzu_store.transfer.importers.codex.items import Items, Piece
from namzu_store.transfer.importers.events import Compaction, Context, Event, Rewind

_KEPT_PROMPT_BYTES = 80_000  # Codex keeps 20,000 tokens, and reckons four bytes to each
_SUMMARY_OPENING = "Another language model started to solve this problem"


class Entry(NamedTuple):
    """One with no `key` is in the summary. One with a key has a `body` only if that is needed."""

    key: str | None
    body: Body | None
    is_prompt: bool
    is_context: bool
    opens_turn: bool


def _entry(key: str | None, piece: Piece, *, with_body: bool = True) -> Entry:
    body = piece.body if with_body or piece.is_prompt else None
    return Entry(key, body, piece.is_prompt, piece.is_context, piece.opens_turn)


def replacement_in(compacted: dict[str, Any]) -> list[Any] | None:
    """None for an early compaction, whose effect depends on the messages before it."""
    items = compacted.get("replacement_history")
    return items if isinstance(items, list) and (items or not compacted.get("message")) else None


class History:
    """With `may_revert`, it holds every body, since a revert can undo a compaction."""

    def __init__(self, *, may_revert: bool) -> None:
        self.entries: list[Entry] = []
        self._may_revert = may_revert
        self._has_dead_turns = False

    def add(self, key: str, piece: Piece) -> None:
        self.entries.append(_entry(key, piece, with_body=self._may_revert))

    def compact(self, compacted: dict[str, Any], key: str, at: str) -> Compaction:
        items, reader = replacement_in(compacted), Items()
        if items is None:
            summary = {"role": "user", "content": compacted.get("message") or ""}
            entries = [*self._recent_prompts(), Entry(None, summary, False, False, True)]
        else:
            entries = [
                _entry(None, piece)
                for number, item in enumerate(items)
                if isinstance(item, dict)
                for piece in reader.pieces(item, f"{key}/{number}")
            ]
        return self._replace(entries, key, at, "codex")

    def roll_back(self, turns: int, key: str, at: str) -> Iterator[Event]:
        entries = self.entries
        openings: list[int] = []  # the newest first, and one more than is undone
        for place in reversed(range(len(entries))):
            if entries[place].opens_turn:
                openings.append(place)
                if len(openings) > turns:
                    break
        if not (openings and turns):
            return
        end = openings[:turns][-1]
        # What was added for the turn goes with it, but not what came before the first turn.
        while len(openings) > turns and end > openings[-1] + 1 and entries[end - 1].is_context:
            end -= 1
        yield self._cut(end, key, at)

    def revert(self, earlier: list[Entry], key: str, at: str) -> Iterator[Event]:
        """Go back to a copy of `entries`."""
        if earlier != self.entries[: len(earlier)]:
            yield self._replace(earlier, key, at, "rewind")
        elif len(earlier) < len(self.entries):
            yield self._cut(len(earlier), key, at)

    def context(self) -> Iterator[Context]:
        if self._has_dead_turns:
            summary = [entry.body for entry in self.entries if entry.body and not entry.key]
            yield Context([entry.key for entry in self.entries if entry.key], summary)

    def _cut(self, end: int, key: str, at: str) -> Event:
        if self.entries[end].key is None:  # a `Context` cannot shorten a summary by itself
            return self._replace(self.entries[:end], key, at, "rewind")
        del self.entries[end:]
        self._has_dead_turns = True
        return Rewind(key, at, self.entries[-1].key if self.entries else None)

    def _replace(self, entries: list[Entry], key: str, at: str, strategy: str) -> Compaction:
        self.entries = [entry._replace(key=None) for entry in entries]
        self._has_dead_turns = False
        return Compaction(key, at, strategy, [], [entry.body for entry in entries if entry.body])

    def _recent_prompts(self) -> list[Entry]:
        kept, room = list[Entry](), _KEPT_PROMPT_BYTES
        for entry in reversed(self.entries):
            said = text.words(entry.body["content"]) if entry.is_prompt and entry.body else ""
            if said and room > 0 and not said.startswith(_SUMMARY_OPENING):
                kept.append(Entry(None, {"role": "user", "content": said}, True, False, True))
                room -= len(said.encode(errors="replace"))
        return kept[::-1]
