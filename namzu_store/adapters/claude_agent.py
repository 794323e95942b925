"""A `SessionStore` for the Claude Agent SDK."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

from namzu_store import ExternalRef, RefusedError, SessionWriter, View, aio, awaiting
from namzu_store.adapters import arguments
from namzu_store.adapters.earlier import Conversation, Said, mirror
from namzu_store.dialects import claude, foreign, times

PROTOCOL = "claude-agent"
_RECENT_BATCHES = 4
_RECENT_CALLS = 8


def _name(*parts: str) -> str:
    return json.dumps(parts, ensure_ascii=False)


def _main(key: SessionKey | SessionListSubkeysKey) -> tuple[str, str]:
    """The parts of a key that name a main transcript."""
    arguments.require(key, Mapping, "key")
    for part in ("project_key", "session_id"):
        arguments.require(key.get(part), str, f"the key's {part}")
    return key["project_key"], key["session_id"]


class NamzuSessionStore(SessionStore):
    """Keeps each transcript of the Claude Agent SDK as a session, and a sub-agent's as a child."""

    def __init__(
        self, store: View | aio.View, *, cwd: str | os.PathLike[str] | None = None
    ) -> None:
        """Make a store to give to `ClaudeAgentOptions` as `session_store`.

        Args:
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that new sessions go to; by default, the one that a
                session's first lines name.
        """
        store = arguments.require_home(store, cwd)
        self._store, self._cwd = store, cwd

    def _conversation(self, *parts: str, cwd: str | None = None) -> Conversation:
        return Conversation(
            self._store, ExternalRef(PROTOCOL, _name(*parts)), self._cwd or cwd or "."
        )

    def _of(self, key: SessionKey, cwd: str | None = None) -> Conversation:
        main = _main(key)
        below = [key["subpath"]] if "subpath" in key else []
        return self._conversation(*main, *below, cwd=cwd)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Append lines to a transcript, all or none, with a readable copy.

        Args:
            key: The transcript's project key and session id, and a sub-agent's subpath.
            entries: The lines. One with a `uuid` that the transcript has already is left out.
        """
        if entries:
            plain = arguments.json_objects(entries, "entries")
            await awaiting.change(lambda: self._append(key, plain))

    def _append(self, key: SessionKey, entries: list[Any]) -> None:
        cwd = next(filter(None, (foreign.text(entry, "cwd") for entry in entries)), None)
        conversation = self._of(key, cwd)
        if "subpath" in key and next(conversation.values(), None) is None:
            self._attach(key, conversation, cwd)
        with conversation.writing() as session:
            recent = list(_batches_since(conversation, min(_times(entries), default="")))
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
        parent = self._conversation(*_main(key), cwd=cwd)
        for conversation in (parent, child):
            with conversation.writing():
                pass
        with suppress(RefusedError):  # another worker has linked it
            self._store.delegation.link(parent.id, child.id, description=key["subpath"])

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """Return a transcript's lines as they were appended, or None if it has none.

        Args:
            key: The transcript's project key and session id, and a sub-agent's subpath.
        """

        def read() -> list[Any] | None:
            batches = list(self._of(key).values())[::-1]
            return (
                _unseen([entry for batch in batches for entry in batch["entries"]], set()) or None
            )

        return await awaiting.read(read)

    def _names(self, *parts: str) -> list[list[str]]:
        """The keys that start with these parts and have one more."""
        self._store.refresh()
        names = map(json.loads, self._store.refs(PROTOCOL, _name(*parts)[:-1] + ","))
        return [name for name in names if len(name) == len(parts) + 1]

    def _summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        arguments.require(project_key, str, "project_key")
        found: list[SessionSummaryEntry] = []
        for name in self._names(project_key):
            with suppress(RefusedError):  # in cold storage
                if last := next(self._conversation(*name).data(), None):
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
        """Return the SDK's summary of each main transcript that is not in cold storage.

        Args:
            project_key: The SDK's name for the project.
        """
        return await awaiting.read(lambda: self._summaries(project_key))

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        """Return the id and last change of each main transcript that is not in cold storage.

        Args:
            project_key: The SDK's name for the project.
        """
        summaries = await self.list_session_summaries(project_key)
        return [{"session_id": s["session_id"], "mtime": s["mtime"]} for s in summaries]

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        """Return the subpaths of a session's sub-agents.

        Args:
            key: The main transcript's project key and session id.
        """
        names = await awaiting.read(lambda: self._names(*_main(key)))
        return [name[2] for name in names]

    async def delete(self, key: SessionKey) -> None:
        """Delete a transcript from the disk; a main one takes its sub-agents' with it.

        Args:
            key: The transcript's project key and session id, and a sub-agent's subpath.
        """

        def remove() -> None:
            conversation = self._of(key)
            below = [] if "subpath" in key else self._names(*_main(key))
            conversation.delete()
            for name in below:  # any that could not be linked
                self._conversation(*name).delete()

        await awaiting.change(remove)


def _times(entries: list[Any]) -> Iterator[str]:
    found = (times.when(entry.get("timestamp"), "") for entry in entries if entry.get("uuid"))
    return filter(None, found)


def _batches_since(conversation: Conversation, at: str) -> Iterator[Any]:
    """Newest first, and a few more. A line that is retried or replayed keeps its time."""
    spare = _RECENT_BATCHES
    for batch in conversation.values():
        yield batch
        newest = max(_times(batch["entries"]), default=None)
        spare -= not at or (newest is not None and newest <= at)
        if not spare:
            return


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
    said, counter = list[Said](), claude.CallCounter(billed)
    for line in claude.lines_of(entries):
        if (title := line.title()) and title[0] and title[1].strip():
            session.rename(foreign.title(title[1]) or "untitled")
        elif line.type == "user" and isinstance(line.message, dict):
            said += [Said(body, is_prompt) for body, is_prompt in claude.user_bodies(line)]
        elif line.type == "assistant" and isinstance(line.message, dict):
            blocks = claude.blocks_of(line.message)
            body = claude.answer(blocks, line.message)
            said.append(Said(body, False, claude.model_of(line.message), _calls(line, counter)))
            said += [Said(result, False) for result in claude.hosted_results(blocks)]
    mirror(session, said)
    return {call: list(usage) for call, usage in list(counter.counted.items())[-_RECENT_CALLS:]}


def _calls(line: claude.Line, counter: claude.CallCounter) -> list[dict[str, Any]]:
    """What a line of an answer adds to its calls. A fork's copy or a notice was free."""
    named = foreign.name(line.message, "id") or foreign.name(line.uuid)
    at, found = times.when(line.timestamp, ""), []
    for call, model, usage in claude.calls_of(named or "", line.message):
        more = counter.add(call, usage) if named else usage
        if more.tokens:
            found.append(
                {
                    "model": model,
                    "prompt_tokens": more.prompt,
                    "completion_tokens": more.completion,
                    "cached_tokens": more.cached,
                    "cache_write_tokens": more.cache_write,
                    "cache_write_1h_tokens": more.cache_write_1h,
                    "at": datetime.fromisoformat(at) if at else None,
                    "call_id": named and call,
                }
            )
    return [{}] if line.forked_from or claude.is_own_notice(line.message) else found
