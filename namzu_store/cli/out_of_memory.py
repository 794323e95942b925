"""Says in one line that memory ran out, wherever it did."""

import errno
import os
import resource
import sys
from types import TracebackType

# Made now: there may be no memory for it later.
_MESSAGE = b"Error: out of memory; free some, or raise the limit (ulimit -v), and try again\n"
_ROOM_TO_LOAD = 12 << 20
# How the dynamic loader says it, in an ImportError.
_NO_ROOM = ("failed to map segment", "cannot map zero-fill", "cannot allocate memory")
# CPython can lose a MemoryError on its way up, and then reports that there is none to raise.
_LOST = ("error return without exception set", "returned NULL without setting an exception")


def _is_limited() -> bool:
    limits = resource.RLIMIT_AS, resource.RLIMIT_DATA
    return any(resource.getrlimit(limit)[0] != resource.RLIM_INFINITY for limit in limits)


def _ran_out(error: BaseException | None) -> bool:
    while error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        if isinstance(error, ImportError) and any(why in str(error).lower() for why in _NO_ROOM):
            return True
        if isinstance(error, SystemError) and str(error).endswith(_LOST) and _is_limited():
            return True
        error = error.__cause__ or error.__context__
    return False


def hide_tracebacks() -> None:
    """Any other error that nobody caught is ours, and keeps its traceback."""

    def uncaught(kind: type[BaseException], error: BaseException, at: TracebackType | None) -> None:
        if _ran_out(error):
            os.write(2, _MESSAGE)
        else:
            sys.__excepthook__(kind, error, at)

    def unraisable(lost: "sys.UnraisableHookArgs") -> None:
        """As when a generator is closed while the first MemoryError is on its way up."""
        if not _ran_out(lost.exc_value):
            sys.__unraisablehook__(lost)

    sys.excepthook, sys.unraisablehook = uncaught, unraisable
    # Loading a module with too little fails in ways that we cannot catch: hashlib, for one,
    # prints tracebacks and goes on. So fail now.
    require(_ROOM_TO_LOAD)


def require(size: int) -> None:
    """OSError unless this many more bytes can be had."""
    import mmap

    mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
