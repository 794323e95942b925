"""A `Session` for the OpenAI Agents SDK."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from agents import TResponseInputItem
from agents.memory import SessionABC, SessionSettings
from agents.memory.session_settings import coerce_session_settings

from namzu_store import DataEntry, View, aio, awaiting
from namzu_store.adapters import Change, Conversation, arguments, awaited
from namzu_store.dialects.responses import body_of

PROTOCOL = "openai-agents"


def _newest_first(saved: Iterator[DataEntry]) -> Iterator[tuple[TResponseInputItem, str]]:
    """Each item that is still there, with the id of its readable copy."""
    popped = 0
    for entry in saved:
        if entry.value.get("cleared"):
            return
        popped += entry.value.get("popped", 0)
        added = list(
            zip(entry.value.get("items", ()), entry.value.get("messages", ()), strict=True)
        )
        yield from reversed(added[: max(0, len(added) - popped)])
        popped = max(0, popped - len(added))


class NamzuSession(SessionABC):
    """Keeps one conversation of the OpenAI Agents SDK as a session. Give it to `Runner.run`."""

    def __init__(
        self,
        session_id: str,
        store: View | aio.View,
        *,
        cwd: str | os.PathLike[str] = ".",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        """Name a conversation. Nothing is written until it has an item.

        Args:
            session_id: Your name for the conversation.
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that a new conversation goes to.
            session_settings: The SDK's settings; their `limit` is the default of `get_items`.
        """
        arguments.require(session_id, str, "session_id")
        self._conversation = Conversation(store, PROTOCOL, session_id, cwd=cwd)
        self.session_id = session_id
        self.session_settings = (
            None if session_settings is None else coerce_session_settings(session_settings)
        )

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the conversation's items, oldest first, as they were added.

        Args:
            limit: Return only this many of the latest.
        """
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        if limit is not None:
            arguments.require(limit, int, "limit")
        most = None if limit is None else max(limit, 0)
        items = islice(_newest_first(self._conversation.saved()), most)
        return await awaiting.read(lambda: [item for item, _ in items][::-1])

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Append items, all or none, with a readable copy of each.

        Args:
            items: Items of the Responses API.
        """
        if not items:
            return
        plain = arguments.json_objects(items, "items")  # now: the caller may change them meanwhile

        def add(change: Change) -> None:
            bodies = [body_of(item) or {"role": "system", "content": None} for item in plain]
            change.save({"items": plain, "messages": change.add(bodies)})

        await awaited(self._conversation.write, add)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the latest item, or None. It stays in the log's history."""

        def pop(change: Change) -> TResponseInputItem | None:
            for item, message_id in _newest_first(change.saved()):
                change.remove([message_id])
                change.save({"popped": 1})
                return item
            return None

        return await awaited(self._conversation.write, pop)

    async def clear_session(self) -> None:
        """Remove all items. They stay in the log's history."""

        def clear(change: Change) -> None:
            if next(_newest_first(change.saved()), None):
                change.remove(None)
                change.save({"cleared": True})

        await awaited(self._conversation.write, clear)

    async def delete(self) -> None:
        """Delete the conversation from the disk, history and all."""
        await awaited(self._conversation.delete)
