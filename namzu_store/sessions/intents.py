"""Changes to many files at once. The intent file commits one; whoever finds it finishes it."""

import os
from contextlib import suppress

import msgspec

from namzu_store.errors import DamagedDataError, NotFoundError, SessionBusyError
from namzu_store.format import values
from namzu_store.log import disk, layout, lease, locks
from namzu_store.model import Workspace
from namzu_store.sessions.context import Context
from namzu_store.sessions.journal import Journal
from namzu_store.sessions.project_log import ProjectLog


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
    if locks.is_held(path) or (top.holder and not top.is_local):
        holder, session_id = top.holder or "another writer", layout.session_id_of(path)
        message = f"session {session_id} is held by {holder} ({path}); close that writer first"
        raise SessionBusyError(message, session_id=session_id, holder=holder)


def carry_out(context: Context, intent: Intent, parent: Journal | None = None) -> None:
    """Call under the exclusive structure lock."""
    path = layout.home_intent(context.home)
    with disk.reporting("write", path):
        disk.make_folders(os.path.dirname(path))
        with disk.staged(path, [values.dumps(intent)]) as staged:
            disk.link(staged, path)
    finish(context, parent)


def finish(context: Context, parent: Journal | None = None) -> None:
    """Every step can be done twice."""
    path = layout.home_intent(context.home)
    with disk.reporting("finish the change recorded in", path):
        try:
            intent = msgspec.json.decode(disk.read(path, values.MAX_BODY), type=Intent)
        except FileNotFoundError:
            return
        except ValueError as error:
            raise DamagedDataError(
                f"{path} cannot be read ({error}); remove it", path=path
            ) from None
        if intent.delete:
            context.index.erase(intent.delete, lambda: _delete(context, intent))
        if intent.detach:
            _detach(context, *intent.detach, parent)
        if intent.move:
            _move(context, *intent.move)
        disk.remove(path, durable=True)
        disk.remove_if_empty(os.path.dirname(path))


def remove_side_files(log: str) -> None:
    """Children that live in the session's folder are sessions of their own, and stay."""
    disk.remove_tree(layout.session_folder(log), sparing=layout.SUBAGENTS)
    disk.remove(layout.child_meta(log), durable=True)


def _delete(context: Context, intent: Intent) -> None:
    for name in intent.delete:
        log = f"{context.home}/{name}"
        disk.remove(log, durable=True)  # first, so that no log is left without its side files
        remove_side_files(log)
    for workspace in intent.workspaces:
        context.shared.workspaces.dispose_if_known(workspace)
    for bundle in intent.bundles:
        disk.remove(bundle, durable=True)


def _detach(context: Context, parent_id: str, child_id: str, held: Journal | None) -> None:
    # If it cannot be written, the parent is as one whose child's log is gone: that is allowed.
    with suppress(NotFoundError, SessionBusyError, DamagedDataError):
        parent = held or Journal.open(context, parent_id)
        try:
            parent.write(parent.fact("edge", {"child_id": child_id, "removed": True}))
            parent.commit()
        finally:
            if held is None:
                parent.close()


def _move(context: Context, old_slug: str, new_slug: str) -> None:
    old, new = ProjectLog(context, old_slug), ProjectLog(context, new_slug)
    source, target = (layout.project_folder(context.home, slug) for slug in (old_slug, new_slug))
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
    # Folders first, so that a log never arrives before its spills.
    for name in sorted(set(os.listdir(source)) - set(staying), key=lambda name: "." in name):
        if not os.path.lexists(f"{target}/{name}"):
            disk.move(f"{source}/{name}", f"{target}/{name}", durable=False)
    disk.sync_folder(target)
    disk.remove_tree(f"{source}/{layout.OURS}")
    disk.sync_folder(source)
    if os.listdir(source) in ([], [layout.PROJECT_FILE]):
        disk.remove_tree(source)
        disk.sync_folder(os.path.dirname(source))
    context.changed(source)
    context.changed(target)
