"""A `SessionStore` for the Claude Agent SDK."""

import asyncio
import json
import os
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec
from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

from namzu_store import values
from namzu_store.adapters.conversations import Conversation, mirror, to_the_end
from namzu_store.api.view import View
from namzu_store.api.writer import SessionWriter
from namzu_store.dialects import text
from namzu_store.errors import RefusedError
from namzu_store.format.spend import NOTHING, Spend
from namzu_store.model import Body, ExternalRef
from namzu_store.transfer import claude_lines, lines
from namzu_store.transfer.claude_lines import Line

PROTOCOL = "claude-agent"
_RECENT_BATCHES = 4
_RECENT_CALLS = 8


def _name(*parts: str) -> str:
    return json.dumps(parts, ensure_ascii=False)


class NamzuSessionStore(SessionStore):
    """Each transcript is a session, and a sub-agent's is a child of its main one."""

    def __init__(self, store: View, *, cwd: str | os.PathLike[str] | None = None) -> None:
        """With no `cwd`, a session goes to the project that its first entries name."""
        self._store, self._cwd = store, cwd

    def _conversation(self, *parts: str, cwd: str | None = None) -> Conversation:
        return Conversation(
            self._store, ExternalRef(PROTOCOL, _name(*parts)), self._cwd or cwd or "."
        )

    def _of(self, key: SessionKey, cwd: str | None = None) -> Conversation:
        below = [key["subpath"]] if "subpath" in key else []
        return self._conversation(key["project_key"], key["session_id"], *below, cwd=cwd)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        if entries:
            plain = json.loads(json.dumps(entries, allow_nan=False))
            await to_the_end(lambda: self._append(key, plain))

    def _append(self, key: SessionKey, entries: list[Any]) -> None:
        cwd = next(filter(None, (lines.text(entry, "cwd") for entry in entries)), None)
        conversation = self._of(key, cwd)
        if "subpath" in key and next(conversation.values(), None) is None:
            self._attach(key, conversation, cwd)
        with conversation.writing() as session:
            # A retried batch is among the last few. `load` drops any older repeat.
            recent = list(islice(conversation.values(), _RECENT_BATCHES))
            entries = _unseen(
                entries, {e.get("uuid") for batch in recent for e in batch["entries"]}
            )
            if not entries:
                return
            last = recent[0] if recent else {}
            batch = {
                "entries": entries,
                "billed": _mirror(session, entries, last.get("billed", {})),
            }
            if "subpath" not in key:
                batch["summary"] = fold_session_summary(last.get("summary"), key, entries)
            conversation.add(session, batch)

    def _attach(self, key: SessionKey, child: Conversation, cwd: str | None) -> None:
        parent = self._conversation(key["project_key"], key["session_id"], cwd=cwd)
        for conversation in (parent, child):
            with conversation.writing():
                pass
        with suppress(RefusedError):  # another worker has linked it
            self._store.delegation.link(parent.id, child.id, description=key["subpath"])

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        def read() -> list[Any] | None:
            batches = list(self._of(key).values())[::-1]
            return (
                _unseen([entry for batch in batches for entry in batch["entries"]], set()) or None
            )

        return await asyncio.to_thread(read)

    def _names(self, *parts: str) -> list[list[str]]:
        """The keys that start with these parts and have one more."""
        self._store.refresh()
        names = map(json.loads, self._store.refs(PROTOCOL, _name(*parts)[:-1] + ","))
        return [name for name in names if len(name) == len(parts) + 1]

    def _summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        found: list[SessionSummaryEntry] = []
        for name in self._names(project_key):
            with suppress(RefusedError):  # in cold storage
                if last := next(self._conversation(*name).entries(), None):
                    mtime = round(datetime.fromisoformat(last.ts).timestamp() * 1000)
                    found.append(
                        {
                            "session_id": name[1],
                            "mtime": mtime,
                            "data": last.value["summary"]["data"],
                        }
                    )
        return found

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        return await asyncio.to_thread(self._summaries, project_key)

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        summaries = await self.list_session_summaries(project_key)
        return [{"session_id": s["session_id"], "mtime": s["mtime"]} for s in summaries]

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        names = await asyncio.to_thread(self._names, key["project_key"], key["session_id"])
        return [name[2] for name in names]

    async def delete(self, key: SessionKey) -> None:
        def remove() -> None:
            below = [] if "subpath" in key else self._names(key["project_key"], key["session_id"])
            self._of(key).delete()
            for name in below:  # any that could not be linked
                self._conversation(*name).delete()

        await to_the_end(remove)


def _unseen(entries: list[Any], seen: set[Any]) -> list[Any]:
    """An entry's `uuid` is its idempotency key; one with none is always new."""
    new = []
    for entry in entries:
        uuid = entry.get("uuid")
        if not uuid or uuid not in seen:
            new.append(entry)
            seen.add(uuid)
    return new


def _mirror(session: SessionWriter, entries: list[Any], billed: dict[str, Any]) -> dict[str, Any]:
    """Add the readable copy. `billed` is what recent calls were charged, as lines repeat it."""
    said: list[tuple[Body, bool]] = []
    model = None
    owed = NOTHING

    def flush() -> None:
        nonlocal owed
        prompts = {id(body) for body, is_prompt in said if is_prompt}
        mirror(session, [body for body, _ in said], model, lambda body: id(body) in prompts)
        if owed.tokens:
            session.add_usage(
                prompt_tokens=owed.prompt,
                completion_tokens=owed.completion,
                cached_tokens=owed.cached,
                cache_write_tokens=owed.cache_write,
            )
        said.clear()
        owed = NOTHING

    for line in _lines(entries):
        if (title := line.title()) and title[0] and title[1].strip():
            session.rename(text.one_line(values.scrub(title[1]), text.MAX_TITLE) or "untitled")
        elif line.type == "user" and isinstance(line.message, dict):
            bodies = claude_lines.user_bodies(line)
            if any(is_prompt for _, is_prompt in bodies):
                flush()
            said += bodies
        elif line.type == "assistant" and isinstance(line.message, dict):
            said.append(
                (claude_lines.answer(claude_lines.blocks_of(line.message), line.message), False)
            )
            model = claude_lines.model_of(line.message) or model
            call = str(line.message.get("id") or line.uuid)
            before = Spend(*billed.pop(call, ()))
            more = claude_lines.usage_of(line.message).beyond(before)
            billed[call], owed = list(before.plus(more)), owed.plus(more)
    flush()
    return dict(list(billed.items())[-_RECENT_CALLS:])


def _lines(entries: list[Any]) -> list[Line]:
    found = []
    for entry in entries:
        with suppress(ValueError):  # it is stored all the same
            found.append(msgspec.convert(entry, Line))
    return found
