"""Turns one agent's messages into events, and works out what Cline would resume it with."""

import zlib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from namzu_store import values
from namzu_store.dialects import foreign, times
from namzu_store.format import spend
from namzu_store.model import Body
from namzu_store.transfer.importers.cline import blocks
from namzu_store.transfer.importers.events import (
    Bookmark,
    Call,
    Compaction,
    Context,
    Event,
    Message,
    Title,
    TurnEnd,
    Unknown,
)
from namzu_store.transfer.importers.revisions import revisable
from namzu_store.transfer.importers.turn_models import with_models

Json = dict[str, Any]


def _is_sent(message: Json) -> bool:
    """Errors are kept among the messages, but only for the screen."""
    metadata = message.get("metadata")
    return not (isinstance(metadata, dict) and metadata.get("displayOnly") is True)


def _spent(metrics: object) -> spend.Spend:
    """Cline takes reasoning out of `outputTokens`, and so far does not save it."""
    prompt, output, cached, written, reasoning = (
        foreign.count(metrics, key)
        for key in (
            "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens",
            "reasoningTokenCount",
        )
    )  # fmt: skip
    cost = foreign.number(metrics.get("cost")) if isinstance(metrics, dict) else None
    prompt = max(prompt, cached + written)
    return spend.of_call(prompt, output + reasoning, cached, written, reasoning, cost or None)


def _is_error(message: Json) -> bool:
    """Cline's notice of a call that failed, which it puts in the place of the answer."""
    return foreign.text(message, "metadata", "displayRole") == "error"


class Conversation(Struct):
    """`status` is that of the last run. A fork's messages from before `at` are copies."""

    messages: list[Json]
    at: str
    compaction: Json
    status: str | None
    title: str | None
    system_prompt: object
    is_fork: bool

    def events(self) -> Iterator[Event]:
        yield from with_models(self._events(0))
        yield from self._bookmark()

    def events_after(self, state: bytes) -> list[Event] | None:
        """None unless messages were only added, and add to the context."""
        count = int(state.split()[0])
        rest, compacted = self.messages[count:], self._last_compacted()
        if state != self._state(count) or self._ending(self.messages[-1]):
            return None
        if any(message is compacted or not _is_sent(message) for message in rest):
            return None
        given = (event for event in self._events(count) if not isinstance(event, Context))
        return [*with_models(given), *self._bookmark()]

    def _state(self, count: int) -> bytes:
        """Cline may rewrite any message, so all that were read are in the checksum."""
        checksum = 0
        for value in (self.compaction, *self.messages[:count]):
            checksum = zlib.crc32(values.dumps(value), checksum)
        return b"%d %d" % (count, checksum)

    def _bookmark(self) -> Iterator[Bookmark]:
        if self.messages and not self._ending(self.messages[-1]):
            yield Bookmark(self._state(len(self.messages)))

    def _events(self, first: int) -> Iterator[Event]:
        context: dict[str, Body] = {}
        summary: list[Body] = []
        compacted, at = self._last_compacted(), self.at
        system_prompt = self.system_prompt if isinstance(self.system_prompt, str) else None
        for number, message in enumerate(self.messages[first:], first):
            at = times.when(blocks.time_of(message), at)
            yield from _unknown(message)
            own_id = foreign.name(message, "id") or f"#{number}"
            model = foreign.name(message, "modelInfo", "id")
            is_inherited, ending = self.is_fork and at < self.at, self._ending(message)
            for name, kind, body in blocks.pieces(message):
                # On resuming, Cline splits a message of several results and extends their ids.
                key = f"{own_id.partition('_tool_')[0]} {name}"
                if _is_sent(message):
                    context[key] = body
                is_context = kind == "context" or not _is_sent(message)
                made = Message(key, at, body, kind == "prompt", is_context, model=model)
                made.is_inherited, made.system_prompt = is_inherited, system_prompt
                yield revisable(made, ending.status if ending else "")
            spent = _spent(message.get("metrics"))
            if (spent.tokens or spent.dollars or _is_error(message)) and not is_inherited:
                yield Call(own_id, at, model, spent)
            if ending:
                yield ending
            if message is compacted:
                summary, context = self._compact(context)
                when = times.when(self.compaction.get("updated_at"), at)
                yield Compaction(f"{own_id} {when}", when, "summary", list(context), summary)
        yield Title(self.title or "")
        yield Context(list(context), summary, is_exact=True)

    def _ending(self, message: Json) -> TurnEnd | None:
        if _is_error(message):
            return TurnEnd("error", error="".join(map(blocks.said, blocks.of(message)))[:4000])
        if message is not self.messages[-1] or self.status not in ("cancelled", "failed"):
            return None
        # Leaving the program after a whole answer can set these too.
        has_calls = any(block.get("type") == "tool_use" for block in blocks.of(message))
        if message.get("role") == "assistant" and not has_calls:
            return None
        return TurnEnd("cancelled" if self.status == "cancelled" else "error")

    def _last_compacted(self) -> Json | None:
        """None also if the messages are no longer those that the compaction was made from."""
        count = foreign.count(self.compaction, "source_message_count")
        sent = list(filter(_is_sent, self.messages))
        if not (0 < count <= len(sent) and isinstance(self.compaction.get("messages"), list)):
            return None
        key = foreign.text(self.compaction, "source_last_message_key") or ""
        is_same = not key.startswith("id:") or key == f"id:{sent[count - 1].get('id')}"
        return sent[count - 1] if is_same else None

    def _compact(self, context: dict[str, Body]) -> tuple[list[Body], dict[str, Body]]:
        """The file has the whole new context. What ends it unchanged is kept, and not copied."""
        compacted = (item for item in self.compaction["messages"] if isinstance(item, dict))
        summary = [piece.body for message in compacted for piece in blocks.pieces(message)]
        earlier, kept = list(context.items()), []
        while summary and earlier and summary[-1] == earlier[-1][1]:
            summary.pop()
            kept.append(earlier.pop())
        return summary, dict(reversed(kept))


def _unknown(message: Json) -> Iterator[Unknown]:
    if message.get("role") not in ("user", "assistant", "tool"):
        yield Unknown(f"message {foreign.text(message, 'role')}")
    for block in blocks.of(message):
        if block.get("type") not in blocks.KNOWN:
            yield Unknown(f"block {foreign.text(block, 'type')}")
