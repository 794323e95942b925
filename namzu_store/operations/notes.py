"""A project's notes, which are records of its own log."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.engine import project_log
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import ids
from namzu_store.index import words
from namzu_store.index.query import catalogue
from namzu_store.log import disk, hints, layout, scan
from namzu_store.model import Note, NotePage, NoteStatus
from namzu_store.operations import forget, rewrite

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


def create(scope: Scope, project: str, note: Note) -> Note:
    data, log = stored(note), project_log.find_or_make(scope, project)
    with disk.reporting("write to", scope.home.path):
        hints.leave(scope.home.path, note.id, log.path)
    log.put("note", data)
    return _note(log, data)


def _holder(scope: Scope, id: str) -> ProjectLog | None:
    home, key = scope.home, values.scrub(id)

    def indexed() -> list[str]:
        return home.query(lambda db: catalogue.projects_with_note(db, key))

    slugs = indexed()
    with disk.reporting("look for a note in", home.path):
        hint = hints.read(home.path, key) if ids.is_uuid(key) else None
        if not slugs and hint:  # another process made it
            slugs = [layout.slug_of(home.relative(hint))]
        if slugs and os.path.isfile(layout.project_log(home.path, slugs[0])):
            return project_log.find(scope, slugs[0])
        if not slugs and home.finder.has_many_projects:
            return None
        logs = [layout.project_log(home.path, n) for n in scan.project_slugs(home.path)]
    # Its project has moved, or was copied here.
    moved = [layout.project_log(home.path, slug) for slug in slugs]
    home.index.check([home.relative(log) for log in logs + moved])
    return next((project_log.find(scope, slug) for slug in indexed()), None)


def get(scope: Scope, id: str) -> Note | None:
    log = _holder(scope, id)
    data = log.fact("note", id) if log else None
    return _note(log, data) if log and data else None


def update(scope: Scope, id: str, changes: Mapping[str, object]) -> Note:
    if log := _holder(scope, id):
        with log.locked():
            if before := log.fact("note", id):
                note = _note(log, before)
                data = stored(msgspec.structs.replace(note, **changes, updated_at=ids.now()))
                log.put("note", data)
                return _note(log, data)
    raise NotFoundError(f"no note {id!r}")


def delete(scope: Scope, id: str) -> bool:
    log = _holder(scope, id)
    if log is None or not log.fact("note", id):
        return False
    with scope.home.lock.exclusive(), log.locked() as journal:
        rewrite.warm(scope.home, journal, forget.Note(id))
    if ids.is_uuid(id):
        disk.discard(layout.place_hint(scope.home.path, id))
    return True


def matching(
    log: ProjectLog, text: str, tags: tuple[str, ...], status: NoteStatus | None, limit: int | None
) -> NotePage:
    wanted, terms = set(tags), words.fold(text).split()

    def fits(data: dict[str, Any]) -> bool:
        if status not in (None, data.get("status")) or not wanted <= set(data.get("tags", ())):
            return False
        said = words.fold(f"{data['title']}\n{data.get('summary')}\n{data['content']}")
        return all(term in said for term in terms)

    found = [data for data in reversed(log.facts("note").values()) if fits(data)]
    found.sort(key=lambda data: data["updated_at"], reverse=True)
    return NotePage([_note(log, data) for data in found[:limit]], len(found))
