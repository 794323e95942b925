"""Cold storage: a session's files go into a bundle, and a tombstone takes its log's place."""

import os
from collections.abc import Callable
from contextlib import suppress

from namzu_store.engine import family
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.scope import Scope
from namzu_store.errors import DamagedDataError, RefusedError
from namzu_store.format import ids
from namzu_store.log import bundles, disk, layout, lease, removal, shelter, tombstones
from namzu_store.operations import unpack

AT_REST = ("idle", "failed")


def put(
    home: Home,
    session_id: str,
    folder: str,
    *,
    force: bool = False,
    only_if: Callable[[family.Member], bool] | None = None,
) -> str:
    journal = home.journals.open(session_id)
    try:
        if only_if and not only_if(family.of(journal)):
            raise RefusedError(f"session {journal.id} is in use again", reason="changed")
        state = journal.state()
        if state.status not in AT_REST:
            message = f"session {journal.id} is {state.status}; only idle or failed ones go"
            raise RefusedError(message, reason=state.status)
        if (workspace := state.traits.workspace) and not force:
            home.workspaces.require_clean(workspace)
        bundle = layout.bundle(folder, journal.id, ids.new_id())
        with disk.reporting("archive to", bundle):
            _replace_with_tombstone(home, journal, bundle)
            if workspace:
                home.workspaces.dispose(workspace)
    finally:
        journal.close()
    return bundle


def _replace_with_tombstone(home: Home, journal: Journal, bundle: str) -> None:
    log = journal.path
    files, tombstone = list(bundles.files_of(log)), layout.tombstone_of(log)
    outside = f"{bundle}{layout.TOMBSTONE}"

    def commit() -> None:
        removal.remove_log(log)  # until now the log hid the tombstone
        if os.path.islink(tombstone):
            with suppress(OSError):  # else the link goes on serving
                disk.replace(tombstone, disk.chunks(outside))
                disk.remove(outside)

    try:
        require_no_child_at_work(home, log)
        disk.make_folders(os.path.dirname(bundle))
        disk.publish(bundle, bundles.pack(home.path, files))
        bundles.unpack(bundle, None)
        _write_tombstone(home, journal, bundle, outside)
        with home.lock.exclusive():
            require_no_child_at_work(home, log)
            shelter.move_in(home.path, log)
            _note_changes(home, log)
            home.index.erase([home.relative(log)], commit)
    except BaseException as error:
        _note_changes(home, log)
        if os.path.exists(log):
            for made in (tombstone, outside, bundle):
                disk.remove(made, durable=True)
        elif not isinstance(error, Exception):  # Ctrl-C must not leave its text behind
            with home.lock.exclusive():
                home.index.erase([home.relative(log)], commit)
        raise


def _write_tombstone(home: Home, journal: Journal, bundle: str, outside: str) -> None:
    """On a full disk it is a link to a file beside the bundle, until the log has made room."""
    log, state = journal.path, journal.state()
    tombstone = layout.tombstone_of(log)
    try:
        disk.replace(tombstone, tombstones.lines(home.path, log, state, bundle))
    except OSError as error:
        if not disk.is_full(error):
            raise
        disk.publish(outside, tombstones.lines(home.path, log, state, bundle))
        lease.remove_files(journal.appender.folder)  # even a link needs a block
        disk.remove(tombstone)
        disk.symlink(outside, tombstone)
        disk.sync_folder(os.path.dirname(tombstone))


def require_no_child_at_work(home: Home, log: str) -> None:
    """Their logs are about to move."""
    for child in shelter.exposed(home.path, log) + shelter.logs_in(home.path, layout.shelter(log)):
        lease.require_no_writer(child)


def _note_changes(home: Home, log: str) -> None:
    for path in (
        log,
        layout.tombstone_of(log),
        layout.children_folder(log),
        layout.shelter(log),
    ):
        home.changed(path)


def restore(home: Home, session_id: str, bundle: str | None) -> None:
    with home.lock.exclusive():
        place, digest = family.read(Scope(home).require(session_id))
        tombstone = digest.whole().state.tombstone
        if tombstone is None:
            raise RefusedError(f"session {place.id} is not in cold storage", reason="not_archived")
        path, log = bundle or tombstone.bundle, layout.log_of(place.path)
        with disk.reporting("restore from", path):
            if bundles.hash_of(path) != tombstone.sha256:
                message = f"{path} is not the bundle that session {place.id} went into"
                raise DamagedDataError(message, path=path)
            require_no_child_at_work(home, log)
            try:
                with unpack.staged(home, path) as (found, _):
                    unpack.install(home, found[0], log)
                shelter.move_out(log)
                disk.remove(f"{home.path}/{layout.cold_bundle_name(place.id)}", durable=True)
                is_inside = os.path.realpath(tombstone.bundle).startswith(f"{home.path}/")
                if is_inside and tombstones.owns_bundle(home.path, digest.state):
                    disk.remove(tombstone.bundle, durable=True)  # a delete would not know of it
                name = home.relative(place.path)
                home.index.erase([name], lambda: disk.remove(place.path, durable=True))
            finally:
                _note_changes(home, log)
