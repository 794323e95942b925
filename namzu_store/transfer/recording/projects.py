"""Writes what a source says of a project into the project's log, leaving out what is there."""

from namzu_store.engine import project_log
from namzu_store.engine.scope import Scope
from namzu_store.model import Problem
from namzu_store.operations import notes
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import ProjectNote, ProjectSettings
from namzu_store.transfer.recording.screen import Screen


def record_settings(scope: Scope, found: ProjectSettings, dry_run: bool) -> None:
    if not dry_run:
        log = project_log.ensure(scope, found.cwd)
        if not found.settings.keys() <= log.settings().keys():
            log.configure(found.settings | log.settings())


def record_note(scope: Scope, found: ProjectNote, problems: list[Problem], dry_run: bool) -> None:
    try:
        data = notes.stored(found.note)
    except ValueError as error:
        files.report(problems, found.file, None, error)
        return
    if not dry_run:
        log = project_log.ensure(scope, found.cwd)
        if (log.fact("note", found.note.id) or {}).get("updated_at", "") < found.note.updated_at:
            log.put("note", Screen(scope)(data))
