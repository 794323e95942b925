"""Bundles: sessions' files, byte for byte, in a .tar.gz that ends with a manifest of hashes."""

import errno
import io
import os
import re
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import IO

import msgspec

from namzu_store.errors import DamagedDataError, NewerFormatError, RefusedError
from namzu_store.format.ids import UUID_PATTERN
from namzu_store.log import disk, layout, lease

MANIFEST = "manifest.json"
MAX_FILES = 1_000_000
_MAX_MANIFEST = 256 << 20
_MAX_HEADER = 1 << 20
_MEMBER = re.compile(
    rf"{layout.PROJECTS}/[^/\0]+/(project\.json|{UUID_PATTERN}(\.jsonl|\.annotations|/[^\0]+))",
    re.DOTALL,
)


class _Manifest(msgspec.Struct):
    v: int
    files: dict[str, str]


def files_of(log: str) -> Iterator[str]:
    """A session's own files: not its children's, and not a lease that someone holds."""
    yield log
    yield from filter(os.path.isfile, (layout.child_meta(log), layout.annotations_of(log)))
    held = lease.live_fence(log) is not None
    pending = [top := layout.session_folder(log)]
    while pending:
        folder = pending.pop()
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            path = f"{folder}/{name}"
            passing = name == layout.SUBAGENTS or (held and name.startswith(("lease.", ".lease")))
            if name.startswith(disk.TEMPORARY) or (folder == top and passing):
                continue
            mode = os.lstat(path).st_mode
            if stat.S_ISDIR(mode):
                pending.append(path)
            elif stat.S_ISREG(mode):
                yield path
            else:
                message = f"{path} is not a plain file, so a bundle cannot hold it; move it away"
                raise RefusedError(message, reason="not_a_file")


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
    packer = zlib.compressobj(wbits=31)
    for block in _tar_blocks(home, paths):
        yield packer.compress(block)
    yield packer.flush()


def _tar_blocks(home: str, paths: Iterable[str]) -> Iterator[bytes]:
    hashes = {}
    for path in dict.fromkeys(paths):
        name = layout.unsheltered(layout.relative(home, path))
        with open(path, "rb") as file:
            source = _Hashing(file)
            yield from _member(name, os.fstat(file.fileno()).st_size, source)
        hashes[name] = source.hash.hexdigest()
    manifest = msgspec.json.encode(_Manifest(1, hashes))
    yield from _member(MANIFEST, len(manifest), _Hashing(io.BytesIO(manifest)))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, size: int, source: _Hashing) -> Iterator[bytes]:
    yield _entry(name, size).tobuf()
    left = size
    while left:
        if not (data := source.read(min(left, 1 << 20))):
            raise OSError(f"{name} got shorter while it was read")
        left -= len(data)
        yield data
    yield bytes(-size % tarfile.BLOCKSIZE)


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
        if not file or wanders or not _MEMBER.fullmatch(name) or name in hashes:
            raise ValueError(f"{name!r:.200} is not a file of a session")
        if len(hashes) >= MAX_FILES:
            raise ValueError(f"it has over {MAX_FILES:,} files")
        if staging and member.size > shutil.disk_usage(staging).free:
            raise OSError(errno.ENOSPC, f"no room for a file of {member.size:,} bytes")
        source = _Hashing(file)
        places[name] = f"{staging}/{len(places)}" if staging else ""
        if staging:
            disk.publish(places[name], iter(source.read, b""))
        while source.read():
            pass
        hashes[name] = source.hash.hexdigest()
    raise ValueError("it has no manifest")


def hash_of(path: str) -> str:
    digest = sha256()
    for chunk in disk.chunks(path):
        digest.update(chunk)
    return digest.hexdigest()
