"""Copies of files, compressed, in one file that has no name and so is gone after a crash."""

import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from namzu_store.log import disk, locks
from namzu_store.log.scan import Stamp

_PIECE = 1 << 20
_LOOKS_FOR_A_WHOLE_LINE = 100


class Copy(NamedTuple):
    """`pieces` are the (offset, length) of its parts in the spool. Its size is the stamp's."""

    stamp: Stamp
    pieces: tuple[tuple[int, int], ...]


class Spool:
    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(buffering=0, dir=folder, prefix=disk.TEMPORARY)  # noqa: SIM115
        self._end = 0

    def close(self) -> None:
        self._file.close()

    def copy(self, path: str, earlier: Copy | None, *, is_log: bool = False) -> Copy:
        """Only what `earlier` lacks is read."""
        with open(path, "rb", buffering=0, opener=disk.without_waiting) as file:
            stamp = _between_writes(file, path) if is_log else Stamp.of(os.fstat(file.fileno()))
            if earlier and earlier.stamp == stamp:
                return earlier
            done, pieces = 0, []
            if earlier and is_log and self._only_grew(file, stamp, earlier):
                done, pieces = earlier.stamp.size, list(earlier.pieces)
            while data := os.pread(file.fileno(), min(_PIECE, stamp.size - done), done):
                packed = zlib.compress(data, 1)
                disk.write(self._file.fileno(), packed)
                pieces.append((self._end, len(packed)))
                done, self._end = done + len(data), self._end + len(packed)
        return Copy(stamp._replace(size=done), tuple(pieces))

    def _only_grew(self, file: IO[bytes], now: Stamp, earlier: Copy) -> bool:
        """A log's last lines hold the hash of all before them."""
        end = b"".join(self.chunks(earlier._replace(pieces=earlier.pieces[-1:])))
        start = earlier.stamp.size - len(end)
        is_same_file = now.inode == earlier.stamp.inode and now.size > earlier.stamp.size
        return is_same_file and os.pread(file.fileno(), len(end), start) == end

    def chunks(self, copy: Copy) -> Iterator[bytes]:
        for offset, length in copy.pieces:
            yield zlib.decompress(os.pread(self._file.fileno(), length, offset))


def _between_writes(file: IO[bytes], path: str) -> Stamp:
    """A file grows page by page during a write. A torn tail stays torn, and is copied as it is."""
    for _ in range(_LOOKS_FOR_A_WHOLE_LINE):
        stamp = Stamp.of(os.fstat(file.fileno()))
        if not stamp.size or os.pread(file.fileno(), 1, stamp.size - 1) == b"\n":
            break
        if not locks.is_held(path) and os.fstat(file.fileno()).st_size == stamp.size:
            break
        time.sleep(0.001)
    return stamp
