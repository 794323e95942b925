"""Ids and times as the format spells them."""

import os
import re
import time
from functools import cache, lru_cache
from typing import Any

from namzu_store import lazy
from namzu_store.dialects.times import from_milliseconds

UUID_PATTERN = r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}"
_UUID = re.compile(UUID_PATTERN)
_NAMESPACE = bytes.fromhex("6e616d7a752d53748f72652d69647321")
_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))
_timestamp = lru_cache(maxsize=1)(from_milliseconds)

_random_ends: list[str] = []
# A forked child must not hand out the ids that its parent has in stock.
os.register_at_fork(after_in_child=_random_ends.clear)


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


@lru_cache(maxsize=1)
def _start_of_id(milliseconds: int) -> str:
    digits = f"{milliseconds:012x}"
    return f"{digits[:8]}-{digits[8:]}-7"


def new_id() -> str:
    """A version 7 UUID."""
    start = _start_of_id(time.time_ns() // 1_000_000)
    while True:
        try:
            return start + _random_ends.pop()
        except IndexError:
            ends = re.findall("(...)(.)(...)(.{12})", os.urandom(608).hex())
            _random_ends.extend([f"{a}-{_VARIANT[b]}{c}-{d}" for a, b, c, d in ends])


@cache
def _namespace_digest() -> Any:
    hashlib = lazy.module("hashlib")  # loading OpenSSL is a sixth of the start-up of `ls`
    return hashlib.sha1(_NAMESPACE, usedforsecurity=False)


def derived_id(*parts: str) -> str:
    """The version 5 UUID that these names always give."""
    digest = _namespace_digest().copy()
    for part in parts:
        digest.update(f"{len(part)}:{part}".encode("utf-8", "surrogatepass"))
    h: str = digest.hexdigest()
    return f"{h[:8]}-{h[8:12]}-5{h[13:16]}-{_VARIANT[h[16]]}{h[17:20]}-{h[20:32]}"


def is_derived(session_id: str) -> bool:
    return session_id[14] == "5"


def id_of_name(name: str, *scope: str) -> str:
    """The name itself if the format takes it as a UUID, else one derived from it."""
    if is_uuid(name) and name[14] in "12345678" and name[19] in "89abAB":
        return name.lower()
    return derived_id(*scope, name)


def now() -> str:
    return _timestamp(time.time_ns() // 1_000_000)
