"""Which prices hold now. Loading `genai-prices` takes 0.3 s, so it is known by its bytes."""

import os
import zlib
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from typing import NamedTuple

import apsw

from namzu_store.errors import InvalidInputError
from namzu_store.log import disk, layout, scan, settings
from namzu_store.log.settings import Price


class Prices(NamedTuple):
    """`name` changes whenever a price may have. `error` says why the settings do not count."""

    name: str
    own: dict[str, Price]
    error: str | None


@cache
def _table() -> int:
    spec, checksum = PathFinder.find_spec("genai_prices"), 0
    for folder in (spec and spec.submodule_search_locations) or ():
        for name in sorted(os.listdir(folder)):
            if name.startswith("data") and os.path.isfile(f"{folder}/{name}"):
                for chunk in disk.chunks(f"{folder}/{name}"):
                    checksum = zlib.crc32(chunk, checksum)
    return checksum


def current(home: str) -> Prices:
    return _of(home, scan.signature_of(layout.settings(home)))


@lru_cache(maxsize=64)
def _of(home: str, signature: int) -> Prices:
    try:
        own, why = settings.prices(home), None
    except InvalidInputError as error:  # a slip in prices must not stop a service's queries
        own, why = {}, str(error)
    return Prices(f"{_table()} {zlib.crc32(repr(own).encode())}", own, why)


def indexed(db: apsw.Connection) -> str | None:
    name: str | None = db.execute("SELECT prices FROM _counters").get
    return name
