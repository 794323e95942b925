"""Records what the package does to a disk, and builds the states that a power cut can leave.

The model promises only what POSIX does: bytes last once their file is synced, and a name once
its folder is. Until then bytes may be lost, cut short or zeroed, and each change of a name may
or may not have happened. A rename is one change.
"""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class File:
    durable: bytes = b""
    written: bytes = b""

    def after_a_cut(self, choose):
        if self.durable == self.written:
            return self.durable
        kept = os.path.commonprefix([self.durable, self.written])  # noqa: RUF071 - bytes
        unsynced = self.written[len(kept) :]
        half = unsynced[: len(unsynced) // 2]
        first_line = unsynced[: unsynced.find(b"\n") + 1]
        zeroed = kept + bytes(len(unsynced)), kept + half.ljust(len(unsynced), b"\0")
        return choose([self.durable, kept + half, kept + first_line, *zeroed, self.written])


@dataclass(eq=False)
class Folder:
    durable: dict = field(default_factory=dict)


class Recorder:
    """Stands in for `os` inside `namzu_store.log.disk`. `steps` gets a picture after each call."""

    def __init__(self, top, ignoring=()):
        self._top, self._ignoring = str(top), ignoring
        self._nodes, self._retired, self._pending, self.steps = {}, [], [], []
        self._root = self._load(Path(top))

    def __getattr__(self, name):
        return getattr(os, name)

    def _load(self, path):
        if path.is_dir():
            node = Folder({child.name: self._load(child) for child in path.iterdir()})
        else:
            node = File(path.read_bytes(), path.read_bytes())
        return self._nodes.setdefault(path.stat().st_ino, node)

    def _name(self, path):
        folder, name = os.path.split(path)
        return self._nodes[os.stat(folder).st_ino], name

    def _changed(self, *names):
        """(path, node or None) pairs that happen together or not at all."""
        if all(self._watched(path) for path, _ in names):
            self._pending.append([(*self._name(path), node) for path, node in names])
            self._picture()

    def _watched(self, path):
        return path.startswith(self._top) and "/index." not in path

    def _picture(self):
        nodes = list(self._nodes.values()) + self._retired
        files = {node: File(node.durable, node.written) for node in nodes if isinstance(node, File)}
        folders = {node: dict(node.durable) for node in nodes if isinstance(node, Folder)}
        self.steps.append(Picture(self._root, files, folders, list(self._pending)))

    def _made(self, path, node):
        inode = os.stat(path).st_ino
        if inode in self._nodes:  # the number is used again
            self._retired.append(self._nodes.pop(inode))
        if self._watched(path):
            self._nodes[inode] = node
            self._changed((path, node))

    def open(self, path, flags, *mode):
        fd = os.open(path, flags, *mode)
        if flags & os.O_CREAT:
            self._made(path, File())
        return fd

    def mkdir(self, path, mode):
        os.mkdir(path, mode)
        self._made(path, Folder())

    def write(self, fd, data):
        done = os.write(fd, data)
        if node := self._nodes.get(os.fstat(fd).st_ino):
            node.written += bytes(data[:done])
            self._picture()
        return done

    def ftruncate(self, fd, size):
        os.ftruncate(fd, size)
        node = self._nodes[os.fstat(fd).st_ino]
        node.written = node.written[:size]
        self._picture()

    def fsync(self, fd):
        found = os.fstat(fd)
        node, is_folder = self._nodes.get(found.st_ino), stat.S_ISDIR(found.st_mode)
        if node is None or ("folder syncs" if is_folder else "file syncs") in self._ignoring:
            return
        if is_folder:
            done = [change for change in self._pending if any(part[0] is node for part in change)]
            self._pending = [change for change in self._pending if change not in done]
            for change in done:
                _apply(change, lambda folder: folder.durable)
        else:
            node.durable = node.written
        self._picture()

    fdatasync = fsync

    def link(self, source, path):
        os.link(source, path)
        self._changed((path, self._nodes.get(os.stat(path).st_ino)))

    def rename(self, source, path):
        os.rename(source, path)
        self._changed((source, None), (path, self._nodes.get(os.stat(path).st_ino)))

    def unlink(self, path):
        os.unlink(path)
        self._changed((path, None))

    def rmdir(self, path):
        os.rmdir(path)
        self._changed((path, None))


def _apply(change, entries_of):
    for folder, name, node in change:
        if node is None:
            entries_of(folder).pop(name, None)
        else:
            entries_of(folder)[name] = node


@dataclass
class Picture:
    root: Folder
    files: dict
    folders: dict
    pending: list

    def after_a_cut(self, choose):
        """Paths with their bytes, or None for a folder. `choose` picks from what may happen."""
        folders = {node: dict(entries) for node, entries in self.folders.items()}
        for change in self.pending:
            if choose([False, True]):
                _apply(change, folders.get)
        contents = {node: file.after_a_cut(choose) for node, file in self.files.items()}
        state, walk = {}, [("", self.root)]
        for path, folder in walk:
            for name, node in folders[folder].items():
                state[f"{path}{name}"] = contents.get(node)
                if isinstance(node, Folder):
                    walk.append((f"{path}{name}/", node))
        return state
