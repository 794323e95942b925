"""Tells apart the ways in which the index can fail, since each has another remedy."""

import errno
import os
from typing import Literal

import apsw

from namzu_store.errors import StorageError
from namzu_store.log import disk

Trouble = Literal["corrupt", "busy", "full", "denied", "other"]

OURS = (apsw.SQLError, apsw.ConstraintError, apsw.MisuseError)
"""On a sound index, these are faults of this package. They are raised as they are."""

_NEARLY_FULL = 1 << 20
_DENIALS = (errno.EACCES, errno.EPERM, errno.EROFS)


class IndexUnavailableError(StorageError):
    """The index cannot be had for now, but the logs can."""

    trouble: Trouble


def _cause(error: BaseException, path: str) -> BaseException:
    """SQLite says only that a file could not be opened or written, so look for why."""
    code = errno.ENOSPC if isinstance(error, apsw.FullError) else 0
    if isinstance(error, apsw.CantOpenError | apsw.IOError):
        folder = os.path.dirname(path)
        try:
            with open(os.devnull), open(os.devnull), open(os.devnull):  # it needs three files
                room = os.statvfs(folder)
        except OSError as found:
            return found
        has_no_inodes = room.f_files and room.f_favail < 3  # some file systems count none
        if has_no_inodes or room.f_bavail * room.f_frsize < _NEARLY_FULL:
            code = errno.ENOSPC
        elif not os.access(folder, os.W_OK):
            code = errno.EACCES
    return OSError(code, os.strerror(code)) if code else error


def trouble_of(error: BaseException, path: str) -> Trouble:
    if isinstance(error, IndexUnavailableError):
        return error.trouble
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return "corrupt"
    if isinstance(error, apsw.BusyError):
        return "busy"
    cause = _cause(error, path)
    if disk.is_full(cause):
        return "full"
    is_denied = isinstance(cause, OSError) and cause.errno in _DENIALS
    return "denied" if is_denied or isinstance(cause, apsw.ReadOnlyError) else "other"


def reported(error: BaseException, path: str) -> StorageError:
    trouble, cause = trouble_of(error, path), _cause(error, path)
    message = f"cannot use the index {path}: {cause}"
    if isinstance(cause, OSError):
        message = str(disk.failure("use the index", path, cause))
    elif trouble == "busy":
        message = f"cannot use the index {path}: another process is writing it, and may be stopped"
    if trouble in ("busy", "full", "denied"):
        return IndexUnavailableError(message, path=path, trouble=trouble)
    return StorageError(message, path=path)
