"""A tenant's prints of texts that were erased from imported sessions."""

import os
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from namzu_store import values
from namzu_store.dialects.fingerprints import Prints
from namzu_store.errors import DamagedDataError
from namzu_store.log import disk, layout, scan


def read(home: str, tenant_id: str | None) -> Prints | None:
    path = layout.redactions(home, tenant_id)
    with disk.reporting("read", path):
        return _read(path, signature) if (signature := scan.signature_of(path)) else None


@lru_cache(maxsize=4)
def _read(path: str, signature: int) -> Prints:
    try:
        return msgspec.json.decode(disk.read(path, values.MAX_BODY), type=Prints)
    except ValueError as error:
        advice = "remove it, import, and redact again"
        raise DamagedDataError(f"{path} cannot be read ({error}); {advice}", path=path) from None


def add(home: str, tenant_id: str | None, texts: Iterable[str]) -> None:
    """Call under the home's exclusive lock."""
    known, path = read(home, tenant_id), layout.redactions(home, tenant_id)
    prints = (known or Prints(os.urandom(16).hex())).with_more(texts)
    if prints != known:
        disk.make_folders(os.path.dirname(path))
        disk.replace(path, [values.dumps(prints)])
