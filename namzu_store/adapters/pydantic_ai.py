"""A `ConversationStore` for Pydantic AI."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any

from namzu_store import DamagedDataError, DataEntry, InvalidInputError, Session, View, aio, awaiting
from namzu_store.adapters import (
    Change,
    Conversation,
    arguments,
    awaited,
    extras,
    pydantic_copy,
    pydantic_log,
)
from namzu_store.adapters.pydantic_copy import Counted
from namzu_store.adapters.pydantic_log import Stored
from namzu_store.dialects.pydantic_messages import Json

try:
    from pydantic import TypeAdapter
    from pydantic_ai.conversation_store import (
        ConversationConflict,
        ConversationDetails,
        ConversationEntry,
        ConversationRecord,
        ConversationStore,
    )
    from pydantic_ai.messages import ModelMessagesTypeAdapter
except ModuleNotFoundError as error:
    raise extras.missing("pydantic-ai", error) from error

PROTOCOL = "pydantic-ai"
_SCOPE = "conversation_scope"
_RECORD = TypeAdapter(ConversationRecord)
_DETAILS = TypeAdapter(ConversationDetails)

# The framework asks for entries by their ids alone, just after it has read their record.
_last_read: ContextVar[str | None] = ContextVar("last_read", default=None)


def _json(adapter: TypeAdapter[Any], given: object, name: str) -> Any:
    try:
        return adapter.dump_python(given, mode="json")
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"{name} cannot be stored as JSON: {error}") from None


def _record(conversation_id: str, stored: Json) -> ConversationRecord:
    return _RECORD.validate_python(stored | {"conversation_id": conversation_id})


def _entries(items: list[Json]) -> list[ConversationEntry]:
    messages = ModelMessagesTypeAdapter.validate_python([item["message"] for item in items])
    return [
        ConversationEntry(id=item["id"], parent_id=item["parent"], message=message)
        for item, message in zip(items, messages, strict=True)
    ]


def _at_revision(name: str, revision: str | None, saved: Iterator[DataEntry]) -> Stored | None:
    stored = pydantic_log.latest(saved)
    if (stored.record["revision"] if stored else None) != revision:
        raise ConversationConflict(name)
    return stored


def _store(
    change: Change,
    name: str,
    stored: Stored | None,
    record: Json,
    added: list[Json],
    copies: set[str],
) -> None:
    """`copies` are those of the added entries that another conversation has counted."""
    old, head = stored.record if stored else {}, record["head_id"]
    new_ids = [item["id"] for item in added]
    if [old.get("head_id"), *new_ids] == [*(item["parent"] for item in added), head]:
        from_runs = [item for item in added if item["message"]["run_id"]]
        counted = Counted(copies, pydantic_log.repeated(change.saved(), from_runs))
        before = pydantic_log.line(change.saved(), old.get("head_id"))
        firsts = pydantic_copy.extend(change, added, before, counted)
    else:
        history = list(pydantic_log.line(change.saved(), head, added))[::-1]
        if head and (not history or history[0]["parent"]):
            raise ConversationConflict(name)
        # Of the source's other branches, a fork by `replay` has the entries but no messages.
        earlier = {item["id"] for item in history}.difference(new_ids)
        counted = Counted(copies | earlier, pydantic_log.repeated(change.saved(), added))
        firsts = pydantic_copy.reset(change, history, counted)
    last = added[-1]["message"] if added and head not in copies | counted.here else None
    pydantic_copy.show_status(change, old, record, last)
    if stored:
        record = record | {"title": old["title"], "metadata": old["metadata"]}
    elif record["title"]:
        change.rename(record["title"])
    elif copies:
        change.rename(pydantic_copy.first_prompt(added), derived=True)
    if record["scope"] != old.get("scope"):
        change.add_metadata({_SCOPE: record["scope"]})
    for state in pydantic_log.states(stored, record, added, [firsts.get(key) for key in new_ids]):
        change.save(state)


class NamzuConversationStore(ConversationStore):
    """Keeps each conversation of Pydantic AI as a session.

    A fork is a session with its own copy of the history, so `delete` removes all that a
    conversation has from the disk.
    """

    def __init__(self, store: View | aio.View, *, cwd: str | os.PathLike[str] = ".") -> None:
        """Use a store. Nothing is written until a conversation is saved.

        Args:
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that new conversations go to.
        """
        self._view, self._cwd = arguments.require_home(store, cwd), cwd

    def _conversation(self, conversation_id: str) -> Conversation:
        arguments.require(conversation_id, str, "conversation_id")
        return Conversation(self._view, PROTOCOL, conversation_id, cwd=self._cwd)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        """Return a conversation's record, or None. One in cold storage is restored.

        Args:
            conversation_id: The conversation.
        """
        saved = self._conversation(conversation_id).saved()
        stored = await awaiting.read(partial(pydantic_log.latest, saved))
        if stored is None:
            return None
        _last_read.set(conversation_id)
        return _record(conversation_id, stored.record)

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        """List records, last saved first.

        Nothing is restored, so a cold or damaged one has only its id, scope, title and time.

        Args:
            scope: Only those that were saved with this scope.
            limit: The most to return.
        """
        return await awaiting.read(partial(self._records, scope, limit))

    def _records(self, scope: str | None, limit: int | None) -> list[ConversationRecord]:
        found: list[tuple[float, ConversationRecord]] = []
        for name, session in self._sessions(scope, limit and limit + 8) if limit != 0 else ():
            # A new title, too, makes a session recent, so its time is only a bound on the record's.
            latest = pydantic_log.moment(session.updated_at) + 0.001
            if limit and len(found) >= limit and sum(at > latest for at, _ in found) >= limit:
                break
            record = self._listed(name, session)
            if record and scope in (None, record.scope):
                found.append((record.updated_at.timestamp(), record))
        found.sort(key=lambda pair: pair[0], reverse=True)
        return [record for _, record in found[:limit]]

    def _listed(self, name: str, session: Session) -> ConversationRecord | None:
        conversation = self._conversation(name)
        with suppress(DamagedDataError):  # `load` raises it
            if stored := pydantic_log.latest(conversation.saved(restore=False)):
                return _record(name, stored.record)
            if not ((now := conversation.session()) and now.bundle):
                return None
        return ConversationRecord(
            conversation_id=name,
            head_id=None,
            scope=session.metadata.get(_SCOPE),
            title=session.title,
            revision="",
            updated_at=datetime.fromisoformat(session.updated_at),
        )

    def _sessions(self, scope: str | None, page_size: int | None) -> Iterator[tuple[str, Session]]:
        """Each conversation's id and session, last active first."""
        wanted: Any = {"metadata": {_SCOPE: scope}}
        if scope is None:
            wanted = {"session": set(self._view.refs(PROTOCOL).values())}
        page = partial(self._view.sessions, page_size, children=True, archived=True, **wanted)
        sessions = page()
        while sessions:
            for session in sessions:
                names = [ref.external_id for ref in session.refs if ref.protocol == PROTOCOL]
                names.sort(key=session.id.__eq__)  # a fork's own id is only a stand-in
                # The owner's view has the tenants' sessions too, but their names do not find them.
                ours = (name for name in names if self._conversation(name).id == session.id)
                yield from ((name, session) for name in islice(ours, 1))
            sessions = page(after=sessions[-1].cursor) if len(sessions) == page_size else []

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        """Return the entries up to one, oldest first.

        It looks in the conversation whose record this task read last, and then in all others that
        are not in cold storage.

        Args:
            head_id: The last entry.
            limit: Return only this many of the latest.

        Raises:
            KeyError: No conversation has the entry.
        """
        if head_id is None or limit == 0:
            return []
        likely = _last_read.get()
        return await awaiting.read(lambda: _entries(self._history(head_id, likely, limit)))

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        """Return one entry, which is looked for as in `read_history`.

        Args:
            entry_id: Its id.
        """
        return (await self.read_history(entry_id, limit=1))[0]

    def _history(self, head_id: str, likely: str | None, limit: int | None = None) -> list[Json]:
        others = (name for name, _ in self._sessions(None, 200) if name != likely)
        for name in others if likely is None else chain([likely], others):
            saved = self._conversation(name).saved(restore=name == likely)
            if found := list(islice(pydantic_log.line(saved, head_id), limit)):
                return found[::-1]
        raise KeyError(head_id)

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        """Store a record and its new entries, all or none, with a readable copy of the messages.

        Args:
            record: The new record. A stored title and metadata stay as they are.
            new_entries: What its history adds, in order.
            expected_revision: The stored record's revision, or None if there must be none.

        Raises:
            ConversationConflict: The revision is another, or the history is no longer stored.
        """
        arguments.require(record, ConversationRecord, "record")
        # Turned into JSON now: the caller may change them meanwhile.
        fields = _json(_RECORD, record, "the record")
        name = fields.pop("conversation_id")
        messages = _json(ModelMessagesTypeAdapter, [e.message for e in new_entries], "a message")
        added = [
            {"id": entry.id, "parent": entry.parent_id, "message": message}
            for entry, message in zip(new_entries, messages, strict=True)
        ]
        await awaited(self._write, name, fields, added, expected_revision)

    def _write(self, name: str, record: Json, added: list[Json], revision: str | None) -> None:
        start = added[0]["parent"] if added else record["head_id"]
        try:
            copied = self._history(start, record["forked_from"]) if start and not revision else []
        except KeyError:
            raise ConversationConflict(name) from None
        inherited = {item["id"] for item in copied} | self._from_others(name, added)

        def plan(change: Change) -> None:
            stored = _at_revision(name, revision, change.saved())
            _store(change, name, stored, record, copied + added, inherited)

        self._conversation(name).write(plan)

    def _from_others(self, name: str, added: list[Json]) -> set[str]:
        """The entries whose messages another conversation has stored, and so has counted."""
        by_origin: dict[str, list[Json]] = {}
        for item in added:
            if (origin := item["message"]["conversation_id"]) and origin != name:
                by_origin.setdefault(origin, []).append(item)
        found: set[str] = set()
        for origin, items in by_origin.items():
            found |= pydantic_log.repeated(self._conversation(origin).saved(), items)
        return found

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        """Change a record's title or metadata, and return the record. The session takes the title.

        Args:
            conversation_id: The conversation.
            details: The fields to change.
            expected_revision: The stored record's revision.
            expected: Values that the stored fields must have.

        Raises:
            ConversationConflict: The revision or one of those values is another.
        """
        new, old = _json(_DETAILS, details, "details"), _json(_DETAILS, expected or {}, "expected")
        arguments.require(expected_revision, str, "expected_revision")

        def plan(change: Change) -> Json:
            stored = _at_revision(conversation_id, expected_revision, change.saved())
            if not stored or any(stored.record[key] != value for key, value in old.items()):
                raise ConversationConflict(conversation_id)
            if "title" in new:  # an agent that gives titles expects that there is none
                change.rename(new["title"], derived=old.get("title", "") is None)
            record: Json = stored.record | new
            change.save(*pydantic_log.states(stored, record, [], []))
            return record

        record = await awaited(self._conversation(conversation_id).write, plan)
        return _record(conversation_id, record)

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Delete a conversation from the disk, with all its branches. Its forks stay.

        Args:
            conversation_id: The conversation.
            expected_revision: The stored record's revision.

        Raises:
            ConversationConflict: The revision is another.
        """
        check = partial(_at_revision, conversation_id, expected_revision)
        await awaited(self._conversation(conversation_id).delete, check)
