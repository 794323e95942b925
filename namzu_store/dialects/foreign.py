"""Reads other programs' JSON generously: a field that is not as expected counts as absent."""

import json
from functools import lru_cache

import msgspec

from namzu_store import values
from namzu_store.dialects.text import MAX_TITLE, one_line


def number(given: object) -> float | None:
    """Also `100.0` and `"100"`, as a file that went through another program may have them."""
    try:
        found = msgspec.convert(given, float, strict=False)
    except ValueError:
        return None
    return found if 0 <= found < 2**36 else None


def count(holder: object, key: str) -> int:
    given = holder.get(key, 0) if isinstance(holder, dict) else 0
    return given if type(given) is int and 0 <= given < 2**36 else int(number(given) or 0)


def likeness(value: object) -> str:
    """The same for equal JSON, in whatever order its keys stand."""
    return json.dumps(value, sort_keys=True)


def text(holder: object, *keys: str) -> str | None:
    """The non-empty string at a path of keys, if there is one."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return values.scrub(holder[:4000]) if isinstance(holder, str) and holder else None


def name(holder: object, *keys: str) -> str | None:
    """As `text`, but fit to be the name of a model or a branch."""
    given = text(holder, *keys)
    return given and _name(given)


@lru_cache(maxsize=16)  # nearly every line names the same few
def _name(given: str) -> str | None:
    return one_line(given, 256) or None


def title(given: str) -> str:
    """As a session's title may be; empty if nothing is left."""
    return one_line(values.scrub(given), MAX_TITLE)
