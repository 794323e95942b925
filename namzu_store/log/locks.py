"""OS locks. They are held by an open file and die with their process."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from namzu_store.log import disk

_held: set[int] = set()
_blocks: dict[tuple[int, str], tuple[int, bool]] = {}  # (thread, path): (fd, shared)
forks = 0
"""Goes up in a forked child, which has none of the locks that were taken before."""


def _drop_after_fork() -> None:
    """A forked child would otherwise keep its parent's locks alive after the parent dies."""
    global forks
    forks += 1
    _blocks.clear()
    if _held:
        nothing = os.open(os.devnull, os.O_RDONLY)
        for fd in _held:
            os.dup2(nothing, fd, inheritable=False)
        os.close(nothing)
        _held.clear()


os.register_at_fork(after_in_child=_drop_after_fork)


def _attempt(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def try_lock(fd: int) -> bool:
    """Take the exclusive lock unless another owner has it. `is_held` is not an owner."""
    while not _attempt(fd, fcntl.LOCK_EX):
        if not _attempt(fd, fcntl.LOCK_SH):
            return False
        fcntl.flock(fd, fcntl.LOCK_UN)
        time.sleep(0.0002)
    _held.add(fd)
    return True


def unlock(fd: int) -> None:
    """Closing is not enough: a child that is just being started has a copy of the descriptor."""
    _held.discard(fd)
    fcntl.flock(fd, fcntl.LOCK_UN)


def close(fd: int) -> None:
    try:
        unlock(fd)
    finally:
        os.close(fd)


def is_held(path: str) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        disk.raise_if_passing(error)
        return False
    try:
        held = not _attempt(fd, fcntl.LOCK_SH)
        unlock(fd)
        return held
    finally:
        os.close(fd)


@contextmanager
def holding(path: str, *, shared: bool = False, patience: float | None = None) -> Iterator[None]:
    """Wait for the lock on a file or folder that exists. After `patience`, go on without it."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    key = threading.get_ident(), path
    # Ctrl-C at a block's end leaves its lock to the traceback, which a handler still holds.
    if (stranded := _blocks.get(key)) and not (shared and stranded[1]):
        unlock(stranded[0])
    with disk.reporting("lock", path):
        fd = os.open(path, os.O_RDONLY)
    try:  # either step frees the lock, and Ctrl-C can cut out only one
        try:
            _held.add(fd)
            _blocks[key] = fd, shared
            if patience is None:
                fcntl.flock(fd, mode)
            else:
                deadline = time.monotonic() + patience
                while not _attempt(fd, mode) and time.monotonic() < deadline:
                    time.sleep(0.001)
            yield
        finally:
            unlock(fd)
    finally:
        _blocks.pop(key, None)
        _held.discard(fd)
        os.close(fd)
