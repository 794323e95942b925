"""A project's notes."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import ids
from namzu_store.index import words
from namzu_store.index.query import catalogue
from namzu_store.log import disk, hints, layout, scan
from namzu_store.model import Note, NoteFormat, NotePage, NoteStatus
from namzu_store.api import arguments
from namzu_store.sessions.context import Context
from namzu_store.engine.project_log import PathLike, ProjectLog

MAX_NOTE = 1 << 20


def stored(note: Note) -> dict[str, Any]:
    """A note, checked, as its project's log holds it."""
    values.label(note.title, "a note's title", 1000)
    values.check(note.metadata, "metadata")
    data: dict[str, Any] = msgspec.to_builtins(values.checked(note, Note, "the note"))
    if len(values.dumps(data)) > MAX_NOTE:
        raise InvalidInputError("a note may be 1 MiB at most")
    if note.format == "json":
        try:
            values.loads(note.content)
        except ValueError as error:
            raise InvalidInputError(f"the note's content is not JSON: {error}") from None
    del data["project"]
    return data


def _note(log: ProjectLog, data: dict[str, Any]) -> Note:
    """A copy, so that a caller who changes its metadata does not change ours."""
    return msgspec.convert(values.loads(values.dumps(data)) | {"project": log.slug}, Note)


class Memory:
    """`store.memory`."""

    def __init__(self, context: Context) -> None:
        self._context = context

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
        now, labels = ids.now(), arguments.tags(tags)
        note = Note(
            ids.new_id(), "", title, content, now, now, summary, format, labels, metadata or {}
        )
        data = stored(note)
        log = ProjectLog.find_or_make(self._context, project)
        with disk.reporting("write to", self._context.home):
            hints.leave(self._context.home, note.id, log.path)
        log.put("note", data)
        return _note(log, data)

    def _holder(self, id: str) -> ProjectLog | None:
        context, key = self._context, values.scrub(id)

        def indexed() -> list[str]:
            return context.query(lambda db: catalogue.projects_with_note(db, key))

        slugs = indexed()
        with disk.reporting("look for a note in", context.home):
            hint = hints.read(context.home, key) if ids.is_uuid(key) else None
            if not slugs and hint:  # another process made it
                slugs = [layout.slug_of(context.relative(hint))]
            if slugs and os.path.isfile(layout.project_log(context.home, slugs[0])):
                return ProjectLog.find(context, slugs[0])
            if not slugs and context.shared.finder.has_many_projects:
                return None
            logs = [layout.project_log(context.home, n) for n in scan.project_slugs(context.home)]
        # Its project has moved, or was copied here.
        moved = [layout.project_log(context.home, slug) for slug in slugs]
        context.index.check([context.relative(log) for log in logs + moved])
        return next((ProjectLog.find(context, slug) for slug in indexed()), None)

    def get(self, id: str) -> Note | None:
        log = self._holder(id)
        data = log.fact("note", id) if log else None
        return _note(log, data) if log and data else None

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
        given = {
            "title": title,
            "content": content,
            "summary": summary,
            "format": format,
            "tags": None if tags is None else arguments.tags(tags),
            "metadata": metadata,
            "status": status,
            "updated_at": ids.now(),
        }
        changes = {name: value for name, value in given.items() if value is not None}
        if log := self._holder(id):
            with log.locked():
                if before := log.fact("note", id):
                    data = stored(msgspec.structs.replace(_note(log, before), **changes))
                    log.put("note", data)
                    return _note(log, data)
        raise NotFoundError(f"no note {id!r}")

    def delete(self, id: str) -> bool:
        """Whether there was such a note. Its text stays in the project's append-only log."""
        log = self._holder(id)
        if log is None or not log.fact("note", id):
            return False
        log.put("note", {"id": id, "deleted": True})
        if ids.is_uuid(id):
            disk.discard(layout.place_hint(self._context.home, id))
        return True

    def list(
        self,
        text: str = "",
        *,
        project: PathLike = ".",
        tags: Iterable[str] = (),
        status: NoteStatus | None = "active",
        limit: int | None = 50,
    ) -> NotePage:
        """Notes with all of the words and tags, last changed first. A status of None is any."""
        log = ProjectLog.find(self._context, project)
        if log is None:
            return NotePage([], 0)
        wanted, terms = set(arguments.tags(tags)), words.fold(text).split()

        def fits(data: dict[str, Any]) -> bool:
            if status not in (None, data.get("status")) or not wanted <= set(data.get("tags", ())):
                return False
            said = words.fold(f"{data['title']}\n{data.get('summary')}\n{data['content']}")
            return all(term in said for term in terms)

        found = [data for data in reversed(log.facts("note").values()) if fits(data)]
        found.sort(key=lambda data: data["updated_at"], reverse=True)
        return NotePage([_note(log, data) for data in found[: limit or None]], len(found))
