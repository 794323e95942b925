"""Finds the files of a home that the index is made from, and tells when one has changed."""

import errno
import os
import stat
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from namzu_store.log import disk, layout
from namzu_store.values import scrub

Listing = dict[str, int]
"""Paths relative to the home, each with a number that changes when the file does."""

MISSING, UNREADABLE, LEGACY = 0, 1, 2


def raise_unless_unreadable(error: OSError) -> None:
    """A bad sector costs its file and no more, though it may pass."""
    if error.errno != errno.EIO:
        disk.raise_if_passing(error)


class Stamp(NamedTuple):
    """What a file looked like. Any change to it gives another stamp."""

    size: int
    mtime: int
    ctime: int
    inode: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Stamp":
        return cls._make(_stamp_fields(found))

    @property
    def signature(self) -> int:
        return hash(self)


_stamp_fields = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def signature(found: os.stat_result) -> int:
    """A stamp's signature without making the stamp, which a scan of many files would feel."""
    return hash(_stamp_fields(found))


def signature_of(path: str) -> int:
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return MISSING
    except OSError as error:
        raise_unless_unreadable(error)
        return UNREADABLE
    return signature(found) if stat.S_ISREG(found.st_mode) else MISSING


class Scan:
    """A walk that enters only the folders that can hold logs, and remembers which they were."""

    def __init__(self, home: str) -> None:
        self._home = home
        self.files: Listing = {}
        self.folders: list[str] = []

    def add(self, paths: Iterable[str]) -> "Scan":
        """Take in files, and folders with all that is below them."""
        for path in paths:
            parts = path.split("/")
            if len(parts) == 1:
                self._projects()
            elif len(parts) == 2:
                self._project(path)
            elif parts[2] in (layout.PROJECT_FILE, layout.OURS):
                self._project_files("/".join(parts[:2]))
            elif parts[-1] == layout.SUBAGENTS:
                self._logs(self._subagents(path.rpartition("/")[0]))
            elif parts[-1].endswith(layout.SHELTER):
                self._logs([path])
            elif "." not in parts[-1]:
                self._logs(self._subagents(path))
            elif found := signature_of(f"{self._home}/{path}"):
                self.files[path] = found
        return self

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(f"{self._home}/{folder}") as found:
                entries = list(found)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise_unless_unreadable(error)
            self.files[folder] = UNREADABLE
            return []
        self.folders.append(folder)
        return entries

    def _projects(self) -> None:
        for entry in self._entries(layout.PROJECTS):
            self._project(f"{layout.PROJECTS}/{entry.name}")

    def _project(self, folder: str) -> None:
        name = layout.slug_of(folder)
        if not os.path.isdir(f"{self._home}/{folder}"):
            return
        if layout.is_legacy_project(name):
            self.files[folder] = LEGACY
        elif scrub(name) != name:
            self.files[scrub(folder)] = UNREADABLE
        else:
            self._logs([folder])
            self._project_files(folder)

    def _project_files(self, folder: str) -> None:
        if not os.path.isdir(f"{self._home}/{folder}"):
            return
        document, log = f"{folder}/{layout.PROJECT_FILE}", f"{folder}/{layout.PROJECT_LOG}"
        self.files[document] = signature_of(f"{self._home}/{document}")
        if os.path.isdir(f"{self._home}/{folder}/{layout.OURS}"):
            self.folders.append(f"{folder}/{layout.OURS}")
            if found := signature_of(f"{self._home}/{log}"):
                self.files[log] = found

    def _subagents(self, session_folder: str) -> list[str]:
        self.folders.append(session_folder)
        folder = f"{session_folder}/{layout.SUBAGENTS}"
        path = f"{self._home}/{folder}"
        # Most sessions have none, and access() says so without raising.
        if os.access(path, os.F_OK):
            return [] if os.path.islink(path) else [folder]
        return [] if os.access(f"{self._home}/{session_folder}", os.X_OK) else [folder]

    def _logs(self, pending: list[str]) -> None:
        files, match = self.files, layout.match_session_entry
        while pending:
            folder = pending.pop()
            for entry in self._entries(folder):
                named = match(entry.name)
                if named is None:
                    continue
                path = f"{folder}/{entry.name}"
                try:
                    if not named.lastindex:
                        if entry.is_dir(follow_symlinks=False):
                            is_shelter = path.endswith(layout.SHELTER)
                            pending += [path] if is_shelter else self._subagents(path)
                    elif entry.is_file():
                        files[path] = signature(entry.stat())
                except OSError as error:
                    raise_unless_unreadable(error)
                    if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                        files[path] = UNREADABLE


def whole_home(home: str) -> Scan:
    return Scan(home).add([layout.PROJECTS])


def project_slugs(home: str) -> list[str]:
    try:
        return os.listdir(f"{home}/{layout.PROJECTS}")
    except (FileNotFoundError, NotADirectoryError):
        return []


def top_level_logs(home: str, session_id: str) -> list[str]:
    """A root session's files, found without a walk."""
    logs = [layout.root_log(home, slug, session_id) for slug in project_slugs(home)]
    return _files_among(logs) or _files_among(map(layout.tombstone_of, logs))


def _files_among(paths: Iterable[str]) -> list[str]:
    """Most are not there, which `access` tells without the cost of an exception."""
    return [path for path in paths if os.access(path, os.F_OK) and os.path.isfile(path)]
