"""A copy of all that a home holds, which can be brought up to date at the cost of what changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from msgspec import Struct

from namzu_store import values
from namzu_store.log import bundles, digests, disk, layout, lease, locks, scan
from namzu_store.log.spool import Copy, Spool
from namzu_store.model import Problem, ProblemKind

_HOME = ""


class _Unit(Struct):
    """A file that a scan lists, with those that go with it, by their names in a backup."""

    signature: int
    copies: dict[str, Copy]
    problems: list[Problem]


class Snapshot:
    def __init__(self, home: str, spool: Spool) -> None:
        self._home, self._spool = home, spool
        self._listing: scan.Listing = {}
        self._units: dict[str, _Unit] = {}

    def changes(self) -> list[str]:
        """Walk the home, forget what is gone, and name what is new or has changed."""
        found = scan.whole_home(self._home).files
        # While both are there, a log hides its tombstone.
        hidden = {n for n in found if n.endswith(layout.TOMBSTONE) and layout.log_of(n) in found}
        self._listing = {name: now for name, now in found.items() if name not in hidden}
        self._units = {n: u for n, u in self._units.items() if n in self._listing or n == _HOME}
        known = {name: unit.signature for name, unit in self._units.items()}
        return [_HOME, *(name for name, now in self._listing.items() if known.get(name) != now)]

    def take(self, name: str) -> None:
        earlier = self._units[name].copies if name in self._units else {}
        while True:
            unit = self._units[name] = _Unit(self._listing.get(name, 0), {}, [])
            if self._fill(name, unit, earlier):
                return
            earlier = unit.copies

    def _fill(self, name: str, unit: _Unit, earlier: dict[str, Copy]) -> bool:
        """False if the files may not belong together."""
        path = f"{self._home}/{name}"
        if name == _HOME:
            self._add_all(unit, earlier, _of_home(self._home))
        elif unit.signature == scan.UNREADABLE:
            _note(unit, name, "unreadable", "it cannot be read, or its name is not UTF-8")
        elif name.endswith(f"/{layout.PROJECT_FILE}") or unit.signature == scan.LEGACY:
            folder = layout.project_folder(self._home, layout.slug_of(name))
            self._add_all(unit, earlier, _of_project(folder))
        elif log := self._add(unit, earlier, name, path, is_log=True):
            if layout.session_id_of(name) or name.endswith(layout.PROJECT_LOG):
                self._add_all(unit, earlier, self._side_files(path))
            if name.endswith(layout.TOMBSTONE):
                self._add_bundle(unit, earlier, name)
            return not _has_lost_files(path, log)
        return True

    def _side_files(self, log: str) -> Iterator[str]:
        """They are written before the records that name them, and so are copied after those."""
        folder = layout.session_folder(log)
        for path in bundles.entries_of(log):
            # A spawn that is under way here must not be undone from a copy.
            is_writers = lease.is_file(folder, path) or (
                path == layout.spawn_intent(log) and locks.is_held(log)
            )
            if not is_writers and path not in (log, layout.annotations_of(log)):
                yield path

    def _add_all(self, unit: _Unit, earlier: dict[str, Copy], paths: Iterator[str]) -> None:
        with self._noting(unit, next(iter(unit.copies), ".")):
            for path in paths:
                name = layout.relative(self._home, path)
                if os.path.isfile(path) and values.scrub(name) == name:
                    self._add(unit, earlier, name, path)
                elif os.path.lexists(path):
                    _note(unit, name, "unreadable", "it is no plain file, or its name is not UTF-8")

    def _add(
        self, unit: _Unit, earlier: dict[str, Copy], name: str, path: str, *, is_log: bool = False
    ) -> Copy | None:
        with self._noting(unit, name):
            unit.copies[name] = self._spool.copy(path, earlier.get(name), is_log=is_log)
        return unit.copies.get(name)

    @contextmanager
    def _noting(self, unit: _Unit, name: str) -> Iterator[None]:
        """A file that is gone was deleted or moved, so the next pass looks again."""
        try:
            yield
        except FileNotFoundError:
            unit.signature = scan.MISSING
        except OSError as error:
            disk.raise_if_passing(error)
            _note(unit, name, "unreadable", f"{error.filename} cannot be read ({error.strerror})")

    def _add_bundle(self, unit: _Unit, earlier: dict[str, Copy], name: str) -> None:
        stone = None
        with suppress(FileNotFoundError):
            stone = digests.of(f"{self._home}/{name}").state.tombstone
        if stone is None:
            _note(unit, name, "missing_bundle", "it is damaged, and names no bundle")
            return
        inside = layout.cold_bundle_name(layout.session_id_of(name) or "")
        try:
            copy = self._spool.copy(stone.bundle, earlier.get(inside))
        except OSError as error:
            disk.raise_if_passing(error)
            _note(unit, name, "missing_bundle", f"{stone.bundle} cannot be read ({error.strerror})")
            return
        unit.copies[inside], digest = copy, sha256()
        for chunk in self._spool.chunks(copy):
            digest.update(chunk)
        if digest.hexdigest() != stone.sha256:
            _note(unit, name, "bad_bundle", f"{stone.bundle} is not what was written")

    def files(self) -> dict[str, Copy]:
        copies = (item for unit in self._units.values() for item in unit.copies.items())
        return {layout.unsheltered(name): copy for name, copy in copies}

    def problems(self) -> list[Problem]:
        return [problem for name in sorted(self._units) for problem in self._units[name].problems]


def _note(unit: _Unit, name: str, kind: ProblemKind, detail: str) -> None:
    unit.problems.append(Problem(values.scrub(name), kind, None, values.scrub(detail)))


def _has_lost_files(path: str, log: Copy) -> bool:
    """Whether a checkpoint that the copy names may have been pruned before it was copied too."""
    mark, end = b'"checkpoint_pruned"', b""
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        for start in range(log.stamp.size, os.fstat(file.fileno()).st_size, 1 << 20):
            end = end[-len(mark) :] + os.pread(file.fileno(), 1 << 20, start)
            if mark in end:
                return True
    return False


def _of_home(home: str) -> Iterator[str]:
    marks = os.path.dirname(layout.deletion_mark(home, ""))
    for folder in (home, f"{home}/{layout.OURS}", marks):
        paths = (f"{folder}/{name}" for name in _names(folder))
        yield from (path for path in paths if layout.is_lasting(layout.relative(home, path)))


def _of_project(top: str) -> Iterator[str]:
    """All but its sessions, its own log and its workspaces: the SDK keeps more there."""
    own_log = f"{top}/{layout.PROJECT_LOG}"
    apart = (own_log, layout.session_folder(own_log), f"{top}/{layout.WORKTREES}")
    is_legacy = layout.is_legacy_project(os.path.basename(top))
    pending = [f"{top}/{n}" for n in _names(top) if is_legacy or not layout.is_of_a_session(n)]
    while pending:
        if (path := pending.pop()) in apart:
            continue
        if os.path.isdir(path) and not os.path.islink(path):
            pending += [f"{path}/{name}" for name in _names(path)]
        else:
            yield path


def _names(folder: str) -> list[str]:
    with suppress(FileNotFoundError):
        return sorted(name for name in os.listdir(folder) if not name.startswith(disk.TEMPORARY))
    return []
