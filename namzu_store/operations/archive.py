"""Cold storage: a session's files go into a bundle, and a tombstone stands in for its log."""

import os
from collections import Counter
from contextlib import suppress

from namzu_store.dialects.times import moment
from namzu_store.errors import (
    DamagedDataError,
    InvalidInputError,
    RefusedError,
    SessionBusyError,
    WorkspaceError,
)
from namzu_store.format import ids
from namzu_store.log import bundles, disk, layout, lease, shelter, tombstones
from namzu_store.model import Moment, Session
from namzu_store.engine import family
from namzu_store.operations import intents
from namzu_store.operations import unpack
from namzu_store.sessions.context import Context
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import PathLike
from namzu_store.api.queries import Queries

_AT_REST = ("idle", "failed")


def _folder(given: PathLike | None) -> str:
    if not given:
        raise RefusedError("name the folder that bundles are to go to", reason="no_folder")
    return os.path.abspath(os.path.expanduser(given))


class Archive:
    """`store.archive`. Nothing is ever archived unless you ask."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def put(self, id: str, folder: PathLike | None, *, force: bool = False) -> str:
        """Move an idle or failed session into a bundle in `folder`, and return its path.

        Its workspace is disposed of; `force` allows that with uncommitted work.
        """
        context = self._context
        context.require(id)
        target, journal = _folder(folder), Journal.open(context, id)
        try:
            state = journal.state()
            if state.status not in _AT_REST:
                message = f"session {journal.id} is {state.status}; only idle or failed ones go"
                raise RefusedError(message, reason=state.status)
            if (workspace := state.traits.workspace) and not force:
                context.shared.workspaces.require_clean(workspace)
            bundle = f"{target}/{journal.id}-{ids.new_id()[-8:]}.tar.gz"
            with disk.reporting("archive to", bundle):
                self._bury(journal, bundle)
                if workspace:
                    context.shared.workspaces.dispose(workspace)
        finally:
            journal.close()
        return bundle

    def _bury(self, journal: Journal, bundle: str) -> None:
        context, log = self._context, journal.path
        files, tombstone = list(bundles.files_of(log)), layout.tombstone_of(log)
        stand_in = f"{bundle}{layout.TOMBSTONE}"

        def commit() -> None:
            intents.remove_log(log)  # until now the log hid the tombstone
            if os.path.islink(tombstone):
                with suppress(OSError):  # else the link goes on serving
                    disk.replace(tombstone, disk.chunks(stand_in))
                    disk.remove(stand_in)

        try:
            self._require_no_child_at_work(log)
            disk.make_folders(os.path.dirname(bundle))
            disk.publish(bundle, bundles.pack(context.home, files))
            bundles.unpack(bundle, None)
            self._write_tombstone(journal, bundle, stand_in)
            with context.structure():
                self._require_no_child_at_work(log)
                shelter.move_in(context.home, log)
                self._note_changes(log)
                context.index.erase([context.relative(log)], commit)
        except BaseException as error:
            self._note_changes(log)
            if os.path.exists(log):
                for made in (tombstone, stand_in, bundle):
                    disk.remove(made, durable=True)
            elif not isinstance(error, Exception):  # Ctrl-C must not leave its text behind
                with context.structure():
                    context.index.erase([context.relative(log)], commit)
            raise

    def _write_tombstone(self, journal: Journal, bundle: str, stand_in: str) -> None:
        """On a full disk it is a link to a file beside the bundle, until the log has made room."""
        home, log, state = self._context.home, journal.path, journal.state()
        tombstone = layout.tombstone_of(log)
        try:
            disk.replace(tombstone, tombstones.lines(home, log, state, bundle))
        except OSError as error:
            if not disk.is_full(error):
                raise
            disk.publish(stand_in, tombstones.lines(home, log, state, bundle))
            lease.remove_files(journal.appender.folder)  # even a link needs a block
            disk.remove(tombstone)
            disk.symlink(stand_in, tombstone)
            disk.sync_folder(os.path.dirname(tombstone))

    def _require_no_child_at_work(self, log: str) -> None:
        """Their logs are about to move."""
        home = self._context.home
        for child in shelter.exposed(home, log) + shelter.logs_in(home, layout.shelter(log)):
            intents.require_no_writer(child)

    def _note_changes(self, log: str) -> None:
        for path in (
            log,
            layout.tombstone_of(log),
            layout.children_folder(log),
            layout.shelter(log),
        ):
            self._context.changed(path)

    def restore(self, id: str, bundle: PathLike | None = None) -> None:
        """Bring back the same bytes. Name the bundle if it has moved; it is left in place."""
        context = self._context
        context.require(id)
        with context.structure():
            place, digest = family.read(context.require(id))
            tombstone = digest.whole().state.tombstone
            if tombstone is None:
                raise RefusedError(
                    f"session {place.id} is not in cold storage", reason="not_archived"
                )
            path = os.fspath(bundle or tombstone.bundle)
            with disk.reporting("restore from", path):
                if bundles.hash_of(path) != tombstone.sha256:
                    message = f"{path} is not the bundle that session {place.id} went into"
                    raise DamagedDataError(message, path=path)
                log = layout.log_of(place.path)
                self._require_no_child_at_work(log)
                try:
                    with unpack.staged(context, path) as (found, _):
                        unpack.install(context, found[0], log)
                    shelter.move_out(log)
                    name = context.relative(place.path)
                    context.index.erase([name], lambda: disk.remove(place.path, durable=True))
                finally:
                    self._note_changes(log)

    def retain(
        self,
        folder: PathLike | None,
        *,
        idle_for: Moment | None = None,
        keep_per_project: int | None = None,
        dry_run: bool = False,
    ) -> list[Session]:
        """Archive sessions that have been idle so long, or are beyond a project's newest so many.

        Returns them. Those that are busy or have uncommitted work are left, and not returned.
        """
        if keep_per_project is not None and keep_per_project < 0:
            raise InvalidInputError("keep_per_project cannot be negative")
        target = "" if dry_run else _folder(folder)
        before = "" if idle_for is None else moment(idle_for)
        queries, seen, chosen = Queries(self._context), Counter[str](), []
        queries.refresh()
        for session in queries.sessions(None, children=True, archived=True):
            seen[session.project] += session.status != "archived"
            surplus = keep_per_project is not None and seen[session.project] > keep_per_project
            due = surplus or session.updated_at < before
            if due and session.status in _AT_REST and not session.damaged:
                with suppress(SessionBusyError, RefusedError, WorkspaceError):
                    self._retire(session, target)
                    chosen.append(session)
        return chosen

    def _retire(self, session: Session, folder: str) -> None:
        log = f"{self._context.home}/{session.log_path}"
        with disk.reporting("read", log):
            intents.require_no_writer(log)
            self._require_no_child_at_work(log)
        if folder:
            self.put(session.id, folder)
        elif session.workspace:
            self._context.shared.workspaces.require_clean(session.workspace)
