"""Puts a mark in the place of each secret, in text and in whole values."""

from collections import Counter
from typing import Any, TypeVar

from msgspec import Struct, structs

from namzu_store.dialects import secrets

T = TypeVar("T")

_SHORTEST = 6


def masked(value: T, kinds: Counter[str] | None = None) -> T:
    """A copy of a text, a JSON value or one of the library's values. `kinds` counts the marks."""
    kinds = Counter() if kinds is None else kinds
    top: list[Any] = [value]
    # JSON may be nested deeper than Python recurses.
    pending: list[tuple[Any, Any]] = [(top, 0)]
    while pending:
        holder, key = pending.pop()
        item = holder[key]
        if isinstance(item, str):
            holder[key] = _text(item, kinds, name_of(holder, key))
        elif isinstance(item, list):
            holder[key] = copy = list(item)
            pending += [(copy, number) for number in range(len(copy))]
        elif isinstance(item, dict):
            holder[key] = fields = _with_masked_names(item, kinds)
            pending += [(fields, name) for name in fields]
        elif isinstance(item, tuple):
            holder[key] = tuple(masked(list(item), kinds))
        elif isinstance(item, Struct):
            parts = masked(list(structs.astuple(item)), kinds)
            holder[key] = type(item)(*parts)
    result: T = top[0]
    return result


def name_of(holder: Any, key: Any) -> str | None:
    """A field's name, or the one beside it in `{"name": "DB_PASSWORD", "value": ...}`."""
    if not isinstance(key, str):
        return None
    beside = holder.get("name", holder.get("key")) if key == "value" else None
    return beside if isinstance(beside, str) else key


def _text(text: str, kinds: Counter[str], field: str | None = None) -> str:
    if len(text) < _SHORTEST:
        return text
    found = secrets.find(text) if field is None else secrets.find_in_field(field, text)
    parts, done = [], 0
    for kind, start, end in found:
        kinds[kind] += 1
        parts += [text[done:start], f"[redacted {kind}]"]
        done = end
    return "".join(parts) + text[done:]


def _with_masked_names(fields: dict[str, Any], kinds: Counter[str]) -> dict[str, Any]:
    copy = {}
    for number, (name, item) in enumerate(fields.items()):
        shown = _text(name, kinds)
        copy[f"{shown} {number}" if shown in copy else shown] = item  # two keys have one mark
    return copy
