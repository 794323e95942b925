"""Starts background threads."""

import errno
import mmap
import threading
from collections.abc import Callable

_ROOM = 16 << 20  # a stack, and what a new thread needs at once


def require_room() -> None:
    """OSError if memory is so short that a new thread could fail before it can say so."""
    mmap.mmap(-1, _ROOM, mmap.MAP_PRIVATE).close()


def start(name: str, run: Callable[[], None]) -> threading.Thread:
    """OSError if the system refuses, as for any other resource that has run out."""
    require_room()
    thread = threading.Thread(target=run, name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        message = "cannot start a thread: out of memory, or at the limit of processes"
        raise OSError(errno.EAGAIN, message) from error
    return thread
