"""Bundles: sessions' files, byte for byte, in a .tar.gz that ends with a manifest of hashes."""

import errno
import gzip
import os
import re
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from typing import IO

import msgspec

from namzu_store.errors import DamagedDataError, NewerFormatError, RefusedError
from namzu_store.format.ids import UUID_PATTERN
from namzu_store.log import disk, layout, lease

MANIFEST = "manifest.json"
BACKUP = "backup.json"
"""The first file of a bundle that holds a whole home."""
NOT_WHOLE = (gzip.BadGzipFile, zlib.error, EOFError)
MAX_FILES = 1_000_000
_MAX_MANIFEST = 256 << 20
_MAX_HEADER = 1 << 20
_MEMBER = re.compile(
    rf"{layout.PROJECTS}/[^/\0]+/(project\.json|{UUID_PATTERN}(\.jsonl|\.annotations|/[^\0]+))",
    re.DOTALL,
)
_IN_A_BACKUP = re.compile(
    rf"{layout.PROJECTS}/[^/\0]+/(?!{layout.WORKTREES}/)[^\0]+|"
    rf"{layout.cold_bundle_name(UUID_PATTERN)}"
)

Member = tuple[str, int, Iterator[bytes]]
"""A file's name, size and bytes. Any beyond that size are left out."""


class _Manifest(msgspec.Struct):
    v: int
    files: dict[str, str]


def entries_of(log: str) -> Iterator[str]:
    """A session's own files, of any kind: not its children's."""
    yield log
    yield from filter(os.path.isfile, (layout.child_meta(log), layout.annotations_of(log)))
    pending = [top := layout.session_folder(log)]
    while pending:
        folder = pending.pop()
        found = list(os.scandir(folder)) if os.path.isdir(folder) else []
        for entry in sorted(found, key=lambda entry: entry.name):
            if entry.name.startswith(disk.TEMPORARY) or entry.path == f"{top}/{layout.SUBAGENTS}":
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            else:
                yield entry.path


def files_of(log: str) -> Iterator[str]:
    """What a bundle takes of them: not a lease that someone holds."""
    held, folder = lease.live_fence(log) is not None, layout.session_folder(log)
    for path in entries_of(log):
        if held and lease.is_file(folder, path):
            continue
        if path.startswith(f"{folder}/") and not stat.S_ISREG(os.lstat(path).st_mode):
            message = f"{path} is not a plain file, so a bundle cannot hold it; move it away"
            raise RefusedError(message, reason="not_a_file")
        yield path


class _Hashing:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.hash = file, sha256()

    def read(self, size: int = 1 << 20) -> bytes:
        data = self._file.read(size)
        self.hash.update(data)
        return data


def _entry(name: str, size: int) -> tarfile.TarInfo:
    info = tarfile.TarInfo(name)
    info.size, info.mode = size, 0o600
    return info


def pack(home: str, paths: Iterable[str]) -> Iterator[bytes]:
    """The bundle's bytes, as they are made."""
    return pack_members(_members(home, paths))


def _members(home: str, paths: Iterable[str]) -> Iterator[Member]:
    for path in dict.fromkeys(paths):
        with open(path, "rb") as file:
            name = layout.unsheltered(layout.relative(home, path))
            yield name, os.fstat(file.fileno()).st_size, iter(partial(file.read, 1 << 20), b"")


def pack_members(members: Iterable[Member]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=31)
    yield from filter(None, map(packer.compress, _tar_blocks(members)))
    yield packer.flush()


def _tar_blocks(members: Iterable[Member]) -> Iterator[bytes]:
    hashes: dict[str, str] = {}
    for member in members:
        yield from _blocks(member, hashes)
    manifest = msgspec.json.encode(_Manifest(1, hashes))
    yield from _blocks((MANIFEST, len(manifest), iter([manifest])), {})
    yield bytes(2 * tarfile.BLOCKSIZE)


def _blocks(member: Member, hashes: dict[str, str]) -> Iterator[bytes]:
    name, size, chunks = member
    yield _entry(name, size).tobuf()
    left, digest = size, sha256()
    while left:
        if not (data := next(chunks, b"")[:left]):
            raise OSError(f"{name} got shorter while it was read")
        left -= len(data)
        digest.update(data)
        yield data
    yield bytes(-size % tarfile.BLOCKSIZE)
    hashes[name] = digest.hexdigest()


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads a long name or extended header into memory, however long it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _MAX_HEADER:
            raise tarfile.ReadError("a header is too long")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


def unpack(bundle: str, staging: str | None) -> dict[str, str]:
    """Check a bundle, and map its names to files made in `staging` (to "" if there is none)."""
    try:
        with tarfile.open(bundle, "r|gz", tarinfo=_BoundedHeader) as archive:
            return _unpack(archive, staging)
    except (tarfile.TarError, zlib.error, EOFError, ValueError) as error:
        raise DamagedDataError(f"{bundle} is not a whole bundle: {error}", path=bundle) from None


def _unpack(archive: tarfile.TarFile, staging: str | None) -> dict[str, str]:
    hashes: dict[str, str] = {}
    places: dict[str, str] = {}
    for member in archive:
        name, file = member.name, archive.extractfile(member) if member.isreg() else None
        if file and name == MANIFEST and member.size <= _MAX_MANIFEST:
            manifest = msgspec.json.decode(file.read(), type=_Manifest)
            if manifest.v != 1:
                message = f"the bundle has version {manifest.v}; upgrade namzu-store"
                raise NewerFormatError(message, found=manifest.v, supported=1)
            if changed := sorted(manifest.files.items() ^ hashes.items()):
                raise ValueError(f"{changed[0][0]!r:.200} does not match the manifest")
            return places
        wanders = not {"", ".", ".."}.isdisjoint(name.split("/"))
        if not file or wanders or not _may_hold(name, hashes) or name in hashes:
            raise ValueError(f"{name!r:.200} is not a file of a session")
        if len(hashes) >= MAX_FILES:
            raise ValueError(f"it has over {MAX_FILES:,} files")
        if staging and member.size > shutil.disk_usage(staging).free:
            raise OSError(errno.ENOSPC, f"no room for a file of {member.size:,} bytes")
        source = _Hashing(file)
        places[name] = f"{staging}/{len(places)}" if staging else ""
        if staging:
            disk.publish(places[name], iter(source.read, b""), durable=False)
        while source.read():
            pass
        hashes[name] = source.hash.hexdigest()
    raise ValueError("it has no manifest")


def _may_hold(name: str, earlier: dict[str, str]) -> bool:
    if BACKUP in earlier:
        return bool(_IN_A_BACKUP.fullmatch(name)) or layout.is_lasting(name)
    return bool(_MEMBER.fullmatch(name)) or (name == BACKUP and not earlier)


def chunks(path: str) -> Iterator[bytes]:
    """Its files and their names, to search without unpacking. It may raise one of `NOT_WHOLE`."""
    with gzip.open(path) as file:
        yield from iter(partial(file.read, 1 << 20), b"")


def hash_of(path: str) -> str:
    digest = sha256()
    for chunk in disk.chunks(path):
        digest.update(chunk)
    return digest.hexdigest()
