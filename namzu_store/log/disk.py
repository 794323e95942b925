"""Every change to a home's files goes through here, so that tests can cut the power."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO

from namzu_store.errors import StorageError

TEMPORARY = ".tmp-"

_OF_THE_FILE = {
    errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.EPERM, errno.ELOOP,
    errno.ENAMETOOLONG, errno.ENXIO, errno.EINVAL, errno.ESPIPE,
}  # fmt: skip
_NO_FULL_SYNC = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)


def raise_if_passing(error: BaseException) -> None:
    """Running out of descriptors or memory says nothing of a file, and must not be taken to."""
    if isinstance(error, OSError) and error.errno not in _OF_THE_FILE:
        raise error


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """Leave the block if its file is gone or may not be read."""
    try:
        yield
    except OSError as error:
        raise_if_passing(error)


def is_full(error: BaseException | None) -> bool:
    """Whether this error, or the one that it reports, is for want of space."""
    cause = error.__cause__ if isinstance(error, StorageError) else error
    return isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)


class reporting:
    """Turns a block's OSError into ours. A class, as a generator would cost every call more."""

    def __init__(self, action: str, path: str) -> None:
        self._action, self._path = action, path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            raise failure(self._action, self._path, error) from error


def failure(action: str, path: str, error: OSError) -> StorageError:
    advice = "; the disk is full, so free some space and try again" if is_full(error) else ""
    return StorageError(f"cannot {action} {path}: {error.strerror or error}{advice}", path=path)


def create(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)


def open_to_append(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_APPEND)


def write(fd: int, data: bytes | bytearray) -> None:
    done = os.write(fd, data)
    while done < len(data):
        done += os.write(fd, memoryview(data)[done:])


def sync(fd: int) -> None:
    if not hasattr(fcntl, "F_FULLFSYNC"):
        os.fdatasync(fd)
        return
    try:
        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # on macOS nothing else reaches the platter
    except OSError as error:
        if error.errno not in _NO_FULL_SYNC:
            raise
        os.fsync(fd)  # the most that a file system without it can do


def truncate(fd: int, size: int) -> None:
    os.ftruncate(fd, size)


def sync_folder(folder: str) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def make_folder(folder: str) -> None:
    """Without syncing: for what need not outlast the machine."""
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        pass
    except FileNotFoundError:
        make_folders(os.path.dirname(folder))
        make_folder(folder)


def make_folders(folder: str, levels: int = 1) -> None:
    """The last `levels` names are synced even if they were there: their maker may not have."""
    make_folder(folder)
    for _ in range(levels):
        folder = os.path.dirname(folder)
        sync_folder(folder)


def temporary_beside(path: str, prefix: str = TEMPORARY) -> str:
    return f"{os.path.dirname(path)}/{prefix}{os.urandom(8).hex()}"


@contextmanager
def staged(
    path: str, chunks: Iterable[bytes], *, durable: bool = True, prefix: str = TEMPORARY
) -> Iterator[str]:
    """A whole file under a private name beside `path`, removed again at the end."""
    temporary = temporary_beside(path, prefix)
    try:
        with open(create(temporary), "wb", buffering=0) as file:
            for chunk in chunks:
                write(file.fileno(), chunk)
            if durable:
                sync(file.fileno())
        yield temporary
        discard(temporary)
    except BaseException:
        discard(temporary)
        raise


def link(source: str, path: str, *, durable: bool = True) -> None:
    """FileExistsError if the name is taken. On any other OSError the name is not made."""
    linked = False
    try:
        os.link(source, path)
        linked = True
        if durable:
            sync_folder(os.path.dirname(path))
    except OSError:
        if linked:
            os.unlink(path)
        raise
    except BaseException:  # Ctrl-C: others may build on the name, so it must last
        if durable:
            sync_folder(os.path.dirname(path))
        raise


def symlink(target: str, path: str) -> None:
    os.symlink(target, path)


def publish(path: str, chunks: Iterable[bytes], *, durable: bool = True) -> bool:
    """Make a whole file unless the name is taken. Of racing callers one gets True."""
    with staged(path, chunks, durable=durable) as temporary:
        try:
            link(temporary, path, durable=durable)
        except FileExistsError:
            if durable:
                sync_folder(os.path.dirname(path))
            return False
    return True


def replace(path: str, chunks: Iterable[bytes], *, durable: bool = True) -> None:
    with staged(path, chunks, durable=durable) as temporary:
        move(temporary, path, durable=durable)


def overwrite(path: str, data: bytes) -> None:
    """In place and not synced, for a small file that nothing is decided by."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with FileIO(os.open(path, flags, 0o600), "w") as file:
        write(file.fileno(), data)
        if os.fstat(file.fileno()).st_size > len(data):
            truncate(file.fileno(), len(data))


def move(source: str, path: str, *, durable: bool = True) -> None:
    os.rename(source, path)
    if durable:
        for folder in dict.fromkeys((os.path.dirname(path), os.path.dirname(source))):
            sync_folder(folder)


def merge(source: str, target: str, *, staying: Iterable[str] = ()) -> None:
    """Move what one folder has and the other has not. It can be done again after a crash."""
    # Folders first, so that a log never arrives before its spills.
    for name in sorted(set(os.listdir(source)) - set(staying), key=lambda name: "." in name):
        if not os.path.lexists(f"{target}/{name}"):
            move(f"{source}/{name}", f"{target}/{name}", durable=False)
    sync_folder(target)
    sync_folder(source)


def remove(path: str, *, durable: bool = False) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
    if durable:
        with suppress(FileNotFoundError):
            sync_folder(os.path.dirname(path))


def discard(path: str) -> None:
    """Remove a file whose staying would do no harm."""
    with suppress(OSError):
        os.unlink(path)


def remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def remove_tree(folder: str, *, sparing: str | None = None) -> None:
    """Remove a folder's contents, but for one entry, and then the folder if that empties it."""
    try:
        entries = list(os.scandir(folder))
    except FileNotFoundError:
        return
    for entry in entries:
        if entry.name == sparing:
            remove_if_empty(entry.path)
        elif entry.is_dir(follow_symlinks=False):
            remove_tree(entry.path)
        else:
            remove(entry.path)
    sync_folder(folder)
    remove_if_empty(folder)


def without_waiting(path: str, flags: int) -> int:
    """An opener that a FIFO in a file's place cannot make wait."""
    return os.open(path, flags | os.O_NONBLOCK)


def read(path: str, limit: int) -> bytes:
    """At most `limit` bytes."""
    with FileIO(path, opener=without_waiting) as file:
        wanted, data = min(limit, os.fstat(file.fileno()).st_size), b""
        while len(data) < wanted and (more := file.read(wanted - len(data))):
            data += more
        return data


def chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
