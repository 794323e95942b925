"""A `SessionStore` for the Claude Agent SDK."""

import os
from collections.abc import Container, Iterator, Mapping
from copy import copy
from datetime import datetime
from itertools import tee
from typing import Any

from namzu_store.adapters import extras

try:
    from claude_agent_sdk import (
        SessionKey,
        SessionListSubkeysKey,
        SessionStore,
        SessionStoreEntry,
        SessionStoreListEntry,
        SessionSummaryEntry,
        fold_session_summary,
    )
except ModuleNotFoundError as error:
    raise extras.missing("claude-agent", error) from error

from namzu_store import View, aio, awaiting
from namzu_store.adapters import Change, Conversation, arguments, awaited, claude_lines
from namzu_store.dialects import claude, foreign, times
from namzu_store.recent import Recent

PROTOCOL = "claude-agent"
_RECENT_BATCHES = 4
_RELATIVES = 8
_CACHED_TRANSCRIPTS = 256

Name = tuple[str, ...]

# `fork_session=True` copies lines with no mark, just after the SDK has loaded their transcript.
_starting_with = Recent[str, tuple[Name, ...]](4096)


def _main(key: SessionKey | SessionListSubkeysKey) -> tuple[str, str]:
    """The parts of a key that name a main transcript."""
    arguments.require(key, Mapping, "key")
    for part in ("project_key", "session_id"):
        arguments.require(key.get(part), str, f"the key's {part}")
    return key["project_key"], key["session_id"]


def _name(key: SessionKey) -> Name:
    main = _main(key)
    if "subpath" not in key:
        return main
    arguments.require(key["subpath"], str, "the key's subpath")
    return *main, key["subpath"]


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
        self._known = Recent[Name, tuple[object, set[str | None]]](_CACHED_TRANSCRIPTS)

    def _conversation(self, name: Name, cwd: str | None = None) -> Conversation:
        parent = self._conversation(name[:2], cwd) if len(name) > 2 else None
        return Conversation(
            self._store,
            PROTOCOL,
            name,
            cwd=self._cwd or cwd or ".",
            parent=parent,
            description=name[-1] if parent else None,
        )

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Append lines to a transcript, all or none, with a readable copy.

        Args:
            key: The transcript's project key and session id, and a sub-agent's subpath.
            entries: The lines. One with a `uuid` that the transcript has already is left out.
        """
        if entries:
            plain = arguments.json_objects(entries, "entries")
            await awaited(lambda: self._append(key, plain))

    def _append(self, key: SessionKey, given: list[Any]) -> None:
        name, cwd = _name(key), next(filter(None, (foreign.text(e, "cwd") for e in given)), None)

        def plan(change: Change) -> None:
            (batches,) = tee((entry.value for entry in change.saved()), 1)
            entries = given
            if (earliest := min(_times(given), default=None)) is not None:
                seen = (
                    _uuids_since(copy(batches), earliest) if earliest else self._all(name, change)
                )
                entries = _unseen(given, seen)
            if not entries:
                return
            last: dict[str, Any] = next(copy(batches), {})
            lines = claude.lines_of(entries)
            sources = last.get("copies_from", ()) if last else _relatives(name, lines)
            copies = {uuid for source in sources for uuid in self._uuids(tuple(source))}
            batch = claude_lines.Batch(
                change, lambda: _lines(copy(batches)), last.get("billed", {})
            )
            batch.take(lines, copies)
            state = {"entries": entries, "billed": batch.billed}
            if sources and all(line.uuid in copies for line in lines if line.speaks):
                state["copies_from"] = [list(source) for source in sources]
            if "subpath" not in key:
                state["summary"] = summary = fold_session_summary(last.get("summary"), key, entries)
                _retitle(change, last.get("summary", {}).get("data", {}), summary["data"])
                _note_starts(name, entries, is_first=not last)
            change.save(state)

        self._conversation(name, cwd).write(plan)

    def _all(self, name: Name, change: Change) -> set[str | None]:
        """For lines with no time. Only what was appended since the last call is read."""
        seen_up_to, known = self._known.get(name) or (None, set())
        newest, found = None, set[str | None]()
        for saved in change.saved():
            newest = newest or (saved.seq, saved.ts)
            if (saved.seq, saved.ts) == seen_up_to:
                known |= found
                found = known
                break
            found.update(map(_uuid, saved.value["entries"]))
        self._known.put(name, (newest, found))
        return found

    def _uuids(self, name: Name) -> Iterator[Any]:
        for saved in self._conversation(name).saved(restore=False):
            yield from (entry["uuid"] for entry in saved.value["entries"] if _uuid(entry))

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """Return a transcript's lines as they were appended, or None if it has none.

        Args:
            key: The transcript's project key and session id, and a sub-agent's subpath.
        """

        def read() -> list[Any] | None:
            batches = list(self._conversation(_name(key)).saved())[::-1]
            entries = [entry for batch in batches for entry in batch.value["entries"]]
            _note_starts(_name(key), entries, is_first=True)
            return _unseen(entries) or None

        return await awaiting.read(read)

    def _below(self, *parts: str) -> list[Conversation]:
        """Those whose names start with these parts and have one more."""
        found = Conversation.all(self._store, PROTOCOL, parts)
        return [
            one for one in found if isinstance(one.name, tuple) and len(one.name) == len(parts) + 1
        ]

    def _summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        arguments.require(project_key, str, "project_key")
        found: list[SessionSummaryEntry] = []
        for conversation in self._below(project_key):
            if last := next(conversation.saved(restore=False), None):
                at, data = last.ts, last.value["summary"]["data"]
            elif (session := conversation.session()) and session.status == "archived":
                at, data = session.updated_at, {"custom_title": session.title, "cwd": session.cwd}
            else:
                continue
            mtime = round(datetime.fromisoformat(at).timestamp() * 1000)
            found.append({"session_id": conversation.name[1], "mtime": mtime, "data": data})
        return found

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        """Return the SDK's summary of each main transcript. Of a cold one it has only the title.

        Args:
            project_key: The SDK's name for the project.
        """
        return await awaiting.read(lambda: self._summaries(project_key))

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        """Return the id and last change of each main transcript.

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
        below = await awaiting.read(lambda: self._below(*_main(key)))
        return [conversation.name[2] for conversation in below]

    async def delete(self, key: SessionKey) -> None:
        """Delete a transcript from the disk; a main one takes its sub-agents' with it.

        Args:
            key: The transcript's project key and session id, and a sub-agent's subpath.
        """

        def remove() -> None:
            below = [] if "subpath" in key else self._below(*_main(key))
            for conversation in (self._conversation(_name(key)), *below):  # also any not linked
                conversation.delete()

        await awaited(remove)


def _uuid(entry: Any) -> str | None:
    return foreign.text(entry, "uuid")


def _lines(batches: Iterator[Any]) -> Iterator[claude.Line]:
    """Newest first, as the batches are."""
    for batch in batches:
        yield from reversed(claude.lines_of(batch["entries"]))


def _times(entries: list[Any]) -> list[str]:
    return [times.when(entry.get("timestamp"), "") for entry in entries if _uuid(entry)]


def _uuids_since(batches: Iterator[Any], at: str) -> set[str | None]:
    """With a few more. A line that is retried or replayed keeps its time."""
    found: set[str | None] = set()
    spare = _RECENT_BATCHES
    for batch in batches:
        found.update(map(_uuid, batch["entries"]))
        newest = max(_times(batch["entries"]), default=None)
        spare -= newest is not None and newest <= at
        if not spare:
            break
    return found


def _unseen(entries: list[Any], seen: Container[str | None] = ()) -> list[Any]:
    """An entry's `uuid` is its idempotency key; one with none is always new."""
    new, taken = [], set()
    for entry in entries:
        uuid = _uuid(entry)
        if not uuid or not (uuid in seen or uuid in taken):
            new.append(entry)
            taken.add(uuid)
    return new


def _retitle(change: Change, before: dict[str, Any], now: dict[str, Any]) -> None:
    """By the SDK's summary, in which a person's title outranks the model's."""
    for field in ("custom_title", "ai_title", "summary_hint"):
        if (title := now.get(field, "")).strip():
            if title != before.get(field):
                change.rename(title, derived=field != "custom_title")
            return


def _note_starts(name: Name, entries: list[Any], *, is_first: bool) -> None:
    """A fork begins with its source's first line, or with a compaction."""
    starts = [entry for entry in entries if entry.get("subtype") == "compact_boundary"]
    starts += [entry for entry in entries if _uuid(entry)][:is_first]
    for uuid in filter(None, map(_uuid, starts)):
        others = [known for known in _starting_with.get(uuid) or () if known != name]
        _starting_with.put(uuid, (name, *others[:_RELATIVES]))


def _relatives(name: Name, lines: list[claude.Line]) -> list[Name]:
    first = next((line.uuid for line in lines if line.uuid), "")
    return [known for known in _starting_with.get(first) or () if known != name]
