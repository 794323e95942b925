"""Swaps in a log that was chained anew, with the files whose hashes it holds.

The log's rename is the commit. An intent file tells the next writer to look which side of it a
crash fell on; until then, a reader that finds a side file's hash wrong tries its successor.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from namzu_store import values
from namzu_store.engine import family
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.errors import DamagedDataError
from namzu_store.format import facts, ids
from namzu_store.format.chain import Head
from namzu_store.index.others import erase_from_all
from namzu_store.log import bundles, digests, disk, layout, tombstones
from namzu_store.log.appender import Appender
from namzu_store.log.reader import LogFile
from namzu_store.log.rechain import Edit, Fields, Rechainer, Successors
from namzu_store.operations import intents


@contextmanager
def staging(*, dry_run: bool = False) -> Iterator[Successors]:
    """What `swap` has not taken over is removed again."""
    successors = Successors(dry_run=dry_run)
    try:
        yield successors
    finally:
        successors.discard()


def swap(home: Home, log: str, head: Head, new: Successors, writer: Appender | None) -> None:
    """`head` ends the log's successor. A `writer` of the old log goes on in the new one."""
    others = [path.removeprefix(f"{home.path}/") for path in new.paths if path != log]
    change = intents.Swap(home.relative(log), head, others)

    def rename() -> None:
        if os.path.exists(layout.successor(log)):  # the index may have to start again
            disk.move(layout.successor(log), log)
        _settle(home, change)

    def commit() -> None:
        outer = intents.pending(home)  # a delete's, of which this is a step
        try:
            intents.put(home, msgspec.structs.replace(outer or intents.Intent(), swap=change))
            new.paths = []
            disk.remove(layout.bookmark(log))
            erase_from_all(home.index, [change.log], rename)
            intents.put(home, outer)
        except BaseException:
            with suppress(OSError):  # else the next writer does it
                finish(home)
                intents.put(home, outer)
            raise

    with home.lock.exclusive():
        if writer:
            writer.move_on(head, commit)
        else:
            commit()


def finish(home: Home) -> None:
    """Finish or undo the swap that the intent file names, if it does."""
    if (intent := intents.pending(home)) and (change := intent.swap):
        erase_from_all(home.index, [change.log], lambda: _settle(home, change))


def finish_after_crash(home: Home) -> None:
    """For one who may find nothing to write, and so take no lock."""
    if os.path.exists(layout.home_intent(home.path)):
        with home.lock.shared():
            pass


def _settle(home: Home, change: intents.Swap) -> None:
    log, is_committed = f"{home.path}/{change.log}", False
    with suppress(FileNotFoundError), LogFile(log) as found:
        is_committed = found.holds(change.head)
        disk.sync_folder(os.path.dirname(log))
    for path in (*(os.path.join(home.path, name) for name in change.others), log):
        if not is_committed:
            disk.remove(layout.successor(path))
        elif os.path.exists(layout.successor(path)):
            disk.move(layout.successor(path), path)
    disk.remove_if_empty(layout.session_folder(log))


def _stage(path: str, edit: Edit, new: Successors) -> Head:
    """For a log that is intact, and must lose no record."""
    with LogFile(path) as log:
        start = log.start()
        rechainer = Rechainer(log, start.session_id if start else "", new, edit)
        new.add(path, rechainer.lines())
    if lost := rechainer.unreadable:
        raise DamagedDataError(
            f"{path}, line {lost[0]} cannot be written anew", path=path, seq=lost[0]
        )
    return rechainer.head


def warm(
    home: Home, journal: Journal, edit: Edit, before_commit: Callable[[], None] = lambda: None
) -> None:
    """Rewrite a locked log."""
    with journal.lock, disk.reporting("rewrite", journal.path), staging() as new:
        journal.commit()
        journal.digest()  # damage must not be mended in silence
        journal.appender.ready()  # the lease keeps the SDK out
        head = _stage(journal.path, edit, new)
        before_commit()
        swap(home, journal.path, head, new, journal.appender)


def checked_bundle(place: Place) -> str:
    """A cold session's."""
    stone = family.read(place).digest.whole().state.tombstone
    if stone is None:
        raise DamagedDataError(f"{place.path} names no bundle", path=place.path)
    if not os.path.exists(stone.bundle):
        advice = "if it has moved, restore the session from its new path"
        raise DamagedDataError(f"the bundle {stone.bundle} is missing; {advice}", path=stone.bundle)
    if bundles.hash_of(stone.bundle) != stone.sha256:
        message = f"{stone.bundle} is not the bundle that session {place.id} went into"
        raise DamagedDataError(message, path=stone.bundle)
    return stone.bundle


@contextmanager
def unpacked(place: Place, *, in_home: bool) -> Iterator[tuple[str, str]]:
    """A cold session's files, laid out as in a home: that home, and the log."""
    bundle = checked_bundle(place)
    folder = layout.session_folder(place.path) if in_home else tempfile.gettempdir()
    top = disk.temporary_beside(f"{folder}/")
    try:
        disk.make_folder(top)
        files = bundles.unpack(bundle, top)
        for name, path in files.items():
            disk.make_folder(os.path.dirname(f"{top}/{name}"))
            disk.move(path, f"{top}/{name}", durable=False)
        yield top, f"{top}/{next(iter(files))}"  # the log comes first
    finally:
        disk.remove_tree(top)
        if in_home and os.path.isdir(folder):
            disk.sync_folder(folder)
            disk.remove_if_empty(folder)


class _Tombstone(Edit):
    """Has the changes of its log, and names the new bundle."""

    def __init__(self, edit: Edit, changes: Fields) -> None:
        self._edit, self._changes = edit, changes

    def line(self, line: bytes, log: str, successors: Successors) -> Fields | None:
        action, fields = f"{facts.ACTION_PREFIX}tombstone", self._edit.line(line, log, successors)
        if action.encode() in line and (found := values.loads(line)).get("action") == action:
            stone = facts.decode(action, found["reason"]) or {}
            return dict(found, reason=facts.encode("tombstone", stone | self._changes))
        return fields

    def other_files(self, log: str, successors: Successors) -> None:
        self._edit.other_files(log, successors)


def cold(
    home: Home, place: Place, edit: Edit, before_commit: Callable[[], None] = lambda: None
) -> str | None:
    """Rewrite a bundle and its tombstone. Call under the home's exclusive lock.

    A bundle that another copy of this home may need stays, beside a new one: its path is returned.
    One that is missing or damaged raises, once the tombstone is done.
    """
    state, changes, failure = family.read(place).digest.whole().state, {}, None
    outside = os.path.realpath(place.path) if os.path.islink(place.path) else None
    with disk.reporting("rewrite", place.path), staging() as new:
        try:
            changes = _stage_bundle(home, place, edit, new)
        except DamagedDataError as error:
            if new.paths:
                raise
            failure = error
        head = _stage(place.path, _Tombstone(edit, changes), new)
        before_commit()
        swap(home, place.path, head, new, None)
        if outside and outside.endswith(layout.TOMBSTONE):
            disk.remove(outside, durable=True)
    if failure:
        raise failure
    return old if state.tombstone and (old := state.tombstone.bundle) != changes["bundle"] else None


def _stage_bundle(home: Home, place: Place, edit: Edit, new: Successors) -> Fields:
    """Returns what the tombstone must say of it."""
    with unpacked(place, in_home=True) as (top, log):
        state, inside, heads = family.read(place).state, Successors(), []
        assert state.tombstone
        bundle = state.tombstone.bundle
        if not tombstones.owns_bundle(home.path, state):
            bundle = layout.bundle(os.path.dirname(bundle), place.id, ids.new_id())
        for path in filter(os.path.exists, (log, layout.annotations_of(log))):
            digests.of(path).whole()
            heads.append(_stage(path, edit, inside))
        for path in inside.paths:
            disk.move(layout.successor(path), path, durable=False)
        new.add(bundle, bundles.pack(top, bundles.files_of(log)))
    bundles.unpack(layout.successor(bundle), None)
    return {
        "bundle": bundle,
        "sha256": bundles.hash_of(layout.successor(bundle)),
        "records": heads[0].seq,
        "made_in": tombstones.identity(home.path),
    }
