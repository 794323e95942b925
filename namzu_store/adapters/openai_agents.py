"""A `Session` for the OpenAI Agents SDK."""

import asyncio
import json
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from agents import TResponseInputItem
from agents.memory import SessionABC, SessionSettings

from namzu_store.adapters.conversations import Conversation, mirror, to_the_end
from namzu_store.api.view import View
from namzu_store.model import ExternalRef
from namzu_store.transfer.responses import body_of

PROTOCOL = "openai-agents"


class NamzuSession(SessionABC):
    """Pop and clear are appended records; `delete` removes the conversation from the disk."""

    def __init__(
        self,
        session_id: str,
        store: View,
        *,
        cwd: str | os.PathLike[str] = ".",
        session_settings: SessionSettings | None = None,
    ) -> None:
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
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        most = None if limit is None else max(limit, 0)
        return await asyncio.to_thread(
            lambda: [item for item, _ in islice(self._newest_first(), most)][::-1]
        )

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if not items:
            return
        # As the SDK's own stores do, and now: the caller may change the items meanwhile.
        plain: list[dict[str, Any]] = json.loads(json.dumps(items, allow_nan=False))

        def add() -> None:
            bodies = [body_of(item) or {"role": "system", "content": None} for item in plain]
            with self._conversation.writing() as session:
                self._conversation.add(
                    session, {"items": plain, "messages": mirror(session, bodies)}
                )

        await to_the_end(add)

    async def pop_item(self) -> TResponseInputItem | None:
        def pop() -> TResponseInputItem | None:
            if next(self._newest_first(), None) is None:
                return None
            with self._conversation.writing() as session:
                item, message_id = next(self._newest_first(), (None, None))
                if message_id:
                    self._conversation.add(session, {"popped": 1})
                    session.replace_message(message_id, {"role": "system", "content": "[removed]"})
            return item

        return await to_the_end(pop)

    async def clear_session(self) -> None:
        def clear() -> None:
            if next(self._conversation.values(), None):
                with self._conversation.writing() as session:
                    self._conversation.add(session, {"cleared": True})
                    session.compact([])

        await to_the_end(clear)

    async def delete(self) -> None:
        await to_the_end(self._conversation.delete)
