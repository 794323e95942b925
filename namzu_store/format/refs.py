"""External references as logs hold them, and the keys that they are looked up by."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from namzu_store import values
from namzu_store.lazy import json
from namzu_store.model import ExternalRef


class StoredRef(Struct, frozen=True):
    """Another program's log may hold any kind, which decoding an `ExternalRef` would refuse."""

    protocol: str
    external_id: str
    kind: str

    def public(self) -> ExternalRef:
        kind: Any = self.kind
        return ExternalRef(self.protocol, self.external_id, kind)


def key(ref: ExternalRef | StoredRef) -> str:
    """The view `external_refs` takes this apart again."""
    return values.dumps([ref.protocol, ref.kind, ref.external_id]).decode()


def key_range(protocol: str, kind: str, prefix: str) -> tuple[str, str]:
    """The bounds of the keys whose external id starts with `prefix`."""
    low = key(StoredRef(protocol, prefix, kind)).removesuffix('"]')
    return low, low + "\U0010ffff"


def last_key(protocol: str) -> str:
    """What no key of a protocol comes after."""
    return f"[{values.dumps(protocol).decode()},\U0010ffff"


def joined(name: str | tuple[str, ...]) -> str:
    """The external id of a name, which may have parts."""
    return name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)


def split(external: str) -> str | tuple[str, ...]:
    with suppress(ValueError, RecursionError):
        parts = tuple(json.loads(external)) if external.startswith('["') else ()
        if all(isinstance(part, str) for part in parts) and joined(parts) == external:
            return parts or external
    return external


def key_end(last_part: str) -> str:
    """What the key of a name ends with, if that has several parts."""
    return values.dumps([joined(("", last_part)).removeprefix('[""')]).decode().removeprefix('["')


def external_id(key: str) -> str:
    return str(values.loads(key)[2])
