"""Cold storage: a session's files go into a bundle, and a tombstone stands in for its log."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from namzu_store.errors import (
    DamagedDataError,
    InvalidInputError,
    RefusedError,
    SessionBusyError,
    WorkspaceError,
)
from namzu_store.format import chain, drafts, ids, skeleton
from namzu_store.format.chain import START, Draft
from namzu_store.format.records import Message
from namzu_store.format.state import Tombstone
from namzu_store.log import bundles, disk, layout
from namzu_store.model import Session
from namzu_store.sessions import family, intents, unpacking
from namzu_store.sessions.context import Context
from namzu_store.sessions.journal import Journal
from namzu_store.sessions.project_log import PathLike
from namzu_store.sessions.queries import Moment, Queries, moment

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
        try:
            disk.make_folders(os.path.dirname(bundle))
            disk.publish(bundle, bundles.pack(context.home, files))
            bundles.unpack(bundle, None)
            disk.replace(tombstone, _tombstone_lines(journal, bundle))
        except BaseException:
            disk.remove(tombstone, durable=True)
            disk.remove(bundle)
            raise

        def remove_files() -> None:
            disk.remove(log, durable=True)  # the commit: until now the log hid the tombstone
            intents.remove_side_files(log)

        context.changed(tombstone)
        context.index.erase([context.relative(log)], remove_files)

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
                with unpacking.staged(context, path) as (found, _):
                    unpacking.install(context, found[0], layout.log_of(place.path))
                tombstones = [context.relative(place.path)]
                context.index.erase(tombstones, lambda: disk.remove(place.path, durable=True))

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
        intents.require_no_writer(f"{self._context.home}/{session.log_path}")
        if folder:
            self.put(session.id, folder)
        elif session.workspace:
            self._context.shared.workspaces.require_clean(session.workspace)


def _tombstone_lines(journal: Journal, bundle: str) -> Iterator[bytes]:
    head = START
    for draft in _tombstone_records(journal, bundle):
        line, head = chain.link(draft, head, journal.id, 1)
        yield line


def _tombstone_records(journal: Journal, bundle: str) -> Iterator[Draft]:
    state, messages = journal.state(), set()
    with journal.read() as log:
        for batch in log.batches():
            for record, offset in zip(batch.records, batch.offsets, strict=True):
                if isinstance(record, Message):
                    messages.add(record.message_id)
                if draft := skeleton.bone(log.fields_at(offset)):
                    yield draft
    yield drafts.titled(state.title or "", "derived")
    stone = Tombstone(
        bundle, bundles.hash_of(bundle), state.head.seq, len(messages), state.updated_at
    )
    yield journal.fact("tombstone", msgspec.to_builtins(stone))
