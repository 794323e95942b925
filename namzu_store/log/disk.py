"""Every change to a home's files goes through here, so that tests can cut the power."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from namzu_store.errors import StorageError

TEMPORARY = ".tmp-"


@contextmanager
def reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(action, path, error) from error


def failure(action: str, path: str, error: OSError) -> StorageError:
    advice = "; free some space and try again" if error.errno == errno.ENOSPC else ""
    return StorageError(f"cannot {action} {path}: {error.strerror or error}{advice}", path=path)


def create(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)


def open_to_append(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_APPEND)


def write(fd: int, data: bytes) -> None:
    done = os.write(fd, data)
    while done < len(data):
        done += os.write(fd, memoryview(data)[done:])


def sync(fd: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS nothing else reaches the platter
        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(fd)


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
    fd = create(temporary)
    try:
        for chunk in chunks:
            write(fd, chunk)
        if durable:
            sync(fd)
        yield temporary
    finally:
        os.close(fd)
        with suppress(OSError):
            os.unlink(temporary)


def link(source: str, path: str, *, durable: bool = True) -> None:
    """FileExistsError if the name is taken. On any other error the name is not made."""
    os.link(source, path)
    if durable:
        try:
            sync_folder(os.path.dirname(path))
        except OSError:
            os.unlink(path)
            raise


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


def move(source: str, path: str, *, durable: bool = True) -> None:
    os.rename(source, path)
    if durable:
        for folder in dict.fromkeys((os.path.dirname(path), os.path.dirname(source))):
            sync_folder(folder)


def remove(path: str, *, durable: bool = False) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
    if durable:
        with suppress(FileNotFoundError):
            sync_folder(os.path.dirname(path))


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


def read(path: str, limit: int) -> bytes:
    """At most `limit` bytes. A FIFO in the file's place cannot make this wait."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size)) or b""


def chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
