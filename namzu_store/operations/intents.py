"""Changes to many files at once. The intent file commits one; whoever finds it finishes it."""

import os
from contextlib import suppress

import msgspec

from namzu_store import values
from namzu_store.errors import (
    DamagedDataError,
    NotFoundError,
    RefusedError,
    SessionBusyError,
    StorageError,
    warn,
)
from namzu_store.format import ids
from namzu_store.log import disk, hints, layout, lease, locks, shelter
from namzu_store.model import Workspace
from namzu_store.sessions.context import Context
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog


class Intent(msgspec.Struct, omit_defaults=True):
    """Paths are relative to the home, except those of bundles."""

    delete: list[str] = []
    bundles: list[str] = []
    workspaces: list[Workspace] = []
    detach: tuple[str, str] | None = None
    """(parent, child)"""
    move: tuple[str, str] | None = None
    """(from slug, to slug)"""


def require_no_writer(path: str) -> None:
    """Under the structure lock, none can come until that is released."""
    top = lease.top(layout.session_folder(path))
    if locks.is_held(path) or top.is_foreign:
        holder, session_id = top.holder or "another writer", layout.session_id_of(path)
        message = f"session {session_id} is held by {holder} ({path}); close that writer first"
        raise SessionBusyError(message, session_id=session_id, holder=holder)


def carry_out(context: Context, intent: Intent, parent: Journal | None = None) -> None:
    """Call under the exclusive structure lock, and `dispose_of_workspaces` after it."""
    path = layout.home_intent(context.home)
    try:
        with disk.reporting("write", path):
            disk.make_folders(os.path.dirname(path))
            with disk.staged(path, [values.dumps(intent)]) as staged:
                disk.link(staged, path)
        finish(context, parent)
    except Exception:
        raise
    except BaseException:  # Ctrl-C must not leave a part to be seen
        finish(context, parent)
        raise


def finish(context: Context, parent: Journal | None = None) -> None:
    path = layout.home_intent(context.home)
    with disk.reporting("finish the change recorded in", path):
        intent = _read(path)
        if intent is None:
            return
        apply(context, intent, parent)
        if intent.workspaces:
            folder = layout.disposals(context.home)
            disk.make_folders(folder)
            disk.move(path, f"{folder}/{ids.new_id()}")
        else:
            disk.remove(path, durable=True)
        disk.remove_if_empty(os.path.dirname(path))


def _read(path: str) -> Intent | None:
    try:
        return msgspec.json.decode(disk.read(path, values.MAX_BODY), type=Intent)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise DamagedDataError(f"{path} cannot be read ({error}); remove it", path=path) from None


def apply(context: Context, intent: Intent, parent: Journal | None) -> None:
    """All but the workspaces. Every step can be done twice."""
    if intent.delete:
        context.index.erase(intent.delete, lambda: _delete(context, intent))
    if intent.detach:
        _detach(context, *intent.detach, parent)
    if intent.move:
        _move(context, *intent.move)


def dispose_of_workspaces(context: Context) -> None:
    """Those of finished deletes. A driver may take minutes, so this runs under no lock of ours."""
    folder = layout.disposals(context.home)
    with disk.reporting("dispose of the workspaces listed in", folder):
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            path = f"{folder}/{name}"
            with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                try:
                    intent = _read(path) if locks.try_lock(file.fileno()) else None
                    for workspace in intent.workspaces if intent else ():
                        context.shared.workspaces.dispose_if_known(workspace)
                    if intent:
                        disk.remove(path, durable=True)
                finally:
                    locks.unlock(file.fileno())


def remove_log(log: str) -> None:
    """Children that live in the session's folder are sessions of their own, and stay."""
    with suppress(FileNotFoundError):
        _remove_other_names(log)
    disk.remove(log, durable=True)  # first, so that no log is left without its side files
    disk.remove_tree(layout.session_folder(log), sparing=layout.SUBAGENTS)
    disk.remove(layout.child_meta(log), durable=True)


def _remove_other_names(log: str) -> None:
    """A crash just after a log was given its name leaves the temporary one too."""
    found = os.stat(log)
    for entry in list(os.scandir(os.path.dirname(log))) if found.st_nlink > 1 else ():
        if entry.name.startswith(disk.TEMPORARY) and entry.inode() == found.st_ino:
            disk.remove(entry.path)


def _delete(context: Context, intent: Intent) -> None:
    for name in intent.delete:
        log, session_id = f"{context.home}/{name}", layout.session_id_of(name) or ""
        if shelter.move_in(context.home, log):  # children that were unlinked
            context.changed(layout.session_folder(log))
            context.changed(layout.shelter(log))
        remove_log(log)
        disk.remove_if_empty(layout.shelter(log))
        hints.remove(context.home, session_id)
        context.shared.finder.forget(session_id)
    for bundle in intent.bundles:
        disk.remove(bundle, durable=True)


def _detach(context: Context, parent_id: str, child_id: str, held: Journal | None) -> None:
    try:
        parent = held or Journal.open(context, parent_id)
        try:
            parent.write(parent.fact("edge", {"child_id": child_id, "removed": True}))
            parent.commit()
        finally:
            if held is None:
                parent.close()
    except NotFoundError:
        pass
    except (RefusedError, SessionBusyError, DamagedDataError, StorageError) as error:
        if isinstance(error, StorageError) and not disk.is_full(error):
            raise
        warn(f"session {parent_id} still counts its deleted child {child_id} in totals: {error}")


def _move(context: Context, old_slug: str, new_slug: str) -> None:
    old, new = ProjectLog(context, old_slug), ProjectLog(context, new_slug)
    source, target = (layout.project_folder(context.home, slug) for slug in (old_slug, new_slug))
    context.changed(source)
    context.changed(target)
    if not os.path.isdir(source):
        return
    if settings := old.settings():
        new.configure(settings | new.settings())
    for kind in ("thread", "note"):
        there = new.facts(kind)
        for key, data in old.facts(kind).items():
            if key not in there:
                new.put(kind, data)
    staying = (layout.PROJECT_FILE, layout.OURS, layout.WORKTREES)
    disk.merge(source, target, staying=staying)
    disk.remove_tree(f"{source}/{layout.OURS}")
    disk.sync_folder(source)
    if os.listdir(source) in ([], [layout.PROJECT_FILE]):
        disk.remove_tree(source)
        disk.sync_folder(os.path.dirname(source))
    context.changed(source)
    context.changed(target)
