"""Bodies that are too large for a line live in `tool-results/`."""

import os
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.errors import DamagedDataError
from namzu_store.format import drafts, ids, sdk
from namzu_store.format.drafts import Spilled
from namzu_store.format.fold import Source
from namzu_store.format.records import Spill
from namzu_store.log import disk, layout
from namzu_store.model import Body


class Outbox:
    """Collects a call's spills, so that a call that is refused has written none."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.waiting: dict[str, tuple[Spilled, dict[str, object]]] = {}

    def __call__(self, body: Spilled, other_key: str) -> dict[str, object]:
        reference = drafts.spill_reference(body)
        path = f"{self._folder}/{reference['path']}"
        # Providers reuse call ids, and a spill is never overwritten.
        if path in self.waiting or (
            os.path.lexists(path) and disk.read(path, len(body.data) + 1) != body.data
        ):
            return self(body._replace(key=other_key), f"record:{ids.new_id()}")
        self.waiting[path] = body, reference
        return reference

    def write(self, *, durable: bool) -> None:
        waiting, self.waiting = self.waiting, {}
        for path, (body, reference) in waiting.items():
            manifest = {
                "v": 1,
                "kind": "spill",
                "content": body.content,
                "key": body.key,
                "bytes": reference["bytes"],
                "sha256": reference["sha256"],
                "createdAt": ids.now(),
            }
            disk.make_folders(os.path.dirname(path), levels=2)
            disk.publish(path, [body.data], durable=durable)
            named = f"{self._folder}/{reference['manifest']}"
            disk.publish(named, [values.dumps(manifest)], durable=durable)


def _damaged(log: str, seq: int, spill: Spill, why: str) -> DamagedDataError:
    message = f"{log}, line {seq}: the spill {spill.path!r:.200} {why}"
    return DamagedDataError(message, path=log, seq=seq)


def path_of(log: str, spill: Spill) -> str | None:
    """None for a path that leaves `tool-results/`, by its spelling or through a link."""
    if "\0" in spill.path or values.scrub(spill.path) != spill.path:
        return None
    folder = layout.session_folder(log)
    path = os.path.normpath(os.path.join(folder, spill.path))
    inside = os.path.realpath(path).startswith(f"{os.path.realpath(folder)}/{layout.SPILLS}/")
    return path if inside and path.startswith(f"{folder}/{layout.SPILLS}/") else None


def side_file(path: str, limit: int, digest: str) -> bytes | None:
    """The version of a file that has this hash. A rewritten log is in place before its files."""
    if sha256(data := disk.read(path, limit)).hexdigest() == digest:
        return data
    for version in (layout.successor(path), path):
        with suppress(FileNotFoundError):
            if sha256(data := disk.read(version, limit)).hexdigest() == digest:
                return data
    return None


def read(log: str, seq: int, spill: Spill) -> bytes:
    path = path_of(log, spill)
    if path is None:
        raise _damaged(log, seq, spill, f"leads out of {layout.SPILLS}/")
    if not 0 <= spill.bytes <= values.MAX_BODY:
        raise _damaged(log, seq, spill, f"is over the limit of {values.MAX_BODY >> 20} MiB")
    try:
        data = side_file(path, spill.bytes + 1, spill.sha256)
    except OSError as error:
        disk.raise_if_passing(error)
        why = "is missing" if isinstance(error, FileNotFoundError) else "cannot be read"
        raise _damaged(log, seq, spill, f"{why} ({error.strerror})") from None
    if data is None or len(data) != spill.bytes:
        raise _damaged(log, seq, spill, "was altered: its length or hash does not match")
    return data


def read_json(log: str, seq: int, spill: Spill) -> Any:
    try:
        return values.loads(read(log, seq, spill))
    except ValueError as error:
        raise _damaged(log, seq, spill, f"is not JSON ({error})") from None


def bodies(log: str, seq: int, source: Source) -> list[Body]:
    """What a slot of the fold holds."""
    loaded = read_json(log, seq, source) if isinstance(source, Spill) else source
    found: list[Any] = loaded if isinstance(loaded, list) else [loaded]
    if not all(isinstance(body, dict) for body in found):
        raise DamagedDataError(f"{log}, line {seq}: the message has no body", path=log, seq=seq)
    return [sdk.unwrap(body) if "source" in body or sdk.ROLE in body else body for body in found]


def reference_in(holder: Any, key: str) -> Spill | None:
    """The spill that an open payload names under `key`, if it does."""
    if type(holder) is not dict or key not in holder:
        return None
    try:
        return msgspec.convert(holder[key], Spill)
    except ValueError:
        return None
