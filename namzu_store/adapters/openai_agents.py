"""A `Session` for the OpenAI Agents SDK."""

import os
from collections.abc import Iterator
from itertools import islice

from agents import TResponseInputItem
from agents.memory import SessionABC, SessionSettings

from namzu_store import ExternalRef, View, aio, awaiting
from namzu_store.adapters import arguments
from namzu_store.adapters.conversations import Conversation, Said, mirror
from namzu_store.dialects import text
from namzu_store.dialects.responses import body_of

PROTOCOL = "openai-agents"


class NamzuSession(SessionABC):
    """Keeps one conversation of the OpenAI Agents SDK as a session. Give it to `Runner.run`."""

    def __init__(
        self,
        session_id: str,
        store: View | aio.View,
        *,
        cwd: str | os.PathLike[str] = ".",
        session_settings: SessionSettings | None = None,
    ) -> None:
        """Name a conversation. Nothing is written until it has an item.

        Args:
            session_id: Your name for the conversation.
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that a new conversation goes to.
            session_settings: The SDK's settings; their `limit` is the default of `get_items`.
        """
        arguments.require(session_id, str, "session_id")
        store = arguments.require_home(store, cwd)
        self.session_id = session_id
        self.session_settings = session_settings
        self._conversation = Conversation(store, ExternalRef(PROTOCOL, session_id), cwd)

    def _newest_first(self) -> Iterator[tuple[TResponseInputItem, str | None]]:
        """Each item that is still there, with the id of its readable copy."""
        popped = 0
        for change in self._conversation.values():
            if change.get("cleared"):
                return
            popped += change.get("popped", 0)
            added = list(zip(change.get("items", ()), change.get("messages", ()), strict=True))
            yield from reversed(added[: max(0, len(added) - popped)])
            popped = max(0, popped - len(added))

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
        return await awaiting.read(
            lambda: [item for item, _ in islice(self._newest_first(), most)][::-1]
        )

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Append items, all or none, with a readable copy of each.

        Args:
            items: Items of the Responses API.
        """
        if not items:
            return
        plain = arguments.json_objects(items, "items")  # now: the caller may change them meanwhile

        def add() -> None:
            bodies = [body_of(item) or {"role": "system", "content": None} for item in plain]
            said = [Said(body, text.is_prompt(body)) for body in bodies]
            with self._conversation.writing() as session:
                self._conversation.add(session, {"items": plain, "messages": mirror(session, said)})

        await awaiting.change(add)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the latest item, or None. It stays in the log's history."""

        def pop() -> TResponseInputItem | None:
            if next(self._newest_first(), None) is None:
                return None
            with self._conversation.writing() as session:
                item, message_id = next(self._newest_first(), (None, None))
                if message_id:
                    self._conversation.add(session, {"popped": 1})
                    session.replace_message(message_id, {"role": "system", "content": "[removed]"})
            return item

        return await awaiting.change(pop)

    async def clear_session(self) -> None:
        """Remove all items. They stay in the log's history."""

        def clear() -> None:
            if next(self._conversation.values(), None):
                with self._conversation.writing() as session:
                    self._conversation.add(session, {"cleared": True})
                    session.compact([])

        await awaiting.change(clear)

    async def delete(self) -> None:
        """Delete the conversation from the disk, history and all."""
        await awaiting.change(self._conversation.delete)
