"""`View.memory`."""

from collections.abc import Iterable
from typing import Any

from namzu_store import engine, operations
from namzu_store.api import arguments
from namzu_store.engine.scope import Scope
from namzu_store.format import ids
from namzu_store.model import Note, NoteFormat, NotePage, NoteStatus, PathLike


class Memory:
    """Keeps a project's notes."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def create(
        self,
        title: str,
        content: str,
        *,
        project: PathLike = ".",
        summary: str = "",
        format: NoteFormat = "text",
        tags: Iterable[str] = (),
        metadata: dict[str, Any] | None = None,
    ) -> Note:
        """Add a note, of 1 MiB at most.

        Args:
            title: Up to 1,000 characters.
            content: The note itself.
            project: A working directory or a slug. A new project is made.
            summary: The note in short.
            format: What the content is. `json` is checked.
            tags: Labels to filter by.
            metadata: Any JSON object of your own.
        """
        now, labels = ids.now(), arguments.tags(tags)
        note = Note(
            ids.new_id(), "", title, content, now, now, summary, format, labels, metadata or {}
        )
        return operations.notes.create(self._scope, arguments.directory(project), note)

    def get(self, id: str) -> Note | None:
        """Return a note, or None if there is no such one.

        Args:
            id: The note's whole id.
        """
        return operations.notes.get(self._scope, arguments.text(id, "a note's id"))

    def update(
        self,
        id: str,
        *,
        title: str | None = None,
        content: str | None = None,
        summary: str | None = None,
        format: NoteFormat | None = None,
        tags: Iterable[str] | None = None,
        metadata: dict[str, Any] | None = None,
        status: NoteStatus | None = None,
    ) -> Note:
        """Change a note, and return it. What is None stays as it is.

        Args:
            id: The note's whole id.
            title: Up to 1,000 characters.
            content: The note itself.
            summary: The note in short.
            format: What the content is.
            tags: All of its labels.
            metadata: All of its metadata.
            status: An archived note is left out of lists.
        """
        given = {
            "title": title,
            "content": content,
            "summary": summary,
            "format": format,
            "tags": None if tags is None else arguments.tags(tags),
            "metadata": metadata,
            "status": status,
        }
        changes = {name: value for name, value in given.items() if value is not None}
        return operations.notes.update(self._scope, arguments.text(id, "a note's id"), changes)

    def delete(self, id: str) -> bool:
        """Delete a note with the text of all its versions, and return whether there was one.

        Args:
            id: The note's whole id.
        """
        return operations.notes.delete(self._scope, arguments.text(id, "a note's id"))

    def list(
        self,
        text: str = "",
        *,
        project: PathLike = ".",
        tags: Iterable[str] = (),
        status: NoteStatus | None = "active",
        limit: int | None = 50,
    ) -> NotePage:
        """List a project's notes, last changed first.

        Args:
            text: Words that must all be in the title, summary or content.
            project: A working directory or a slug.
            tags: Labels that a note must all have.
            status: None takes in any.
            limit: The most to return. None or 0 gives all.
        """
        words, labels = arguments.text(text, "the text"), arguments.tags(tags)
        if status is not None:
            arguments.one_of(status, NoteStatus, "the status")
        most = arguments.limit(limit)
        log = engine.project_log.find(self._scope, arguments.directory(project))
        return (
            operations.notes.matching(log, words, labels, status, most) if log else NotePage([], 0)
        )
