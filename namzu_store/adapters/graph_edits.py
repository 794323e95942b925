"""Tells from a list's bytes that no message was edited, which saves making objects of them all.

False only means that one may have been.
"""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from namzu_store.adapters.graph_log import Typed

_LONGEST_HEADER = 5  # of a list, in MessagePack
_decode_items = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


def only_grew(old: Typed | None, new: Typed | None) -> bool:
    if old is None or new is None or old == new:
        return old is None or old == new
    items, end = old[1][_LONGEST_HEADER:], len(old[1]) + _LONGEST_HEADER
    starts = range(_LONGEST_HEADER, 2 * _LONGEST_HEADER)
    return old[0] == "msgpack" and any(new[1].startswith(items, start, end) for start in starts)


def kept_alike(
    old: Typed | None, old_keys: Collection[str], new: Typed | None, new_keys: Collection[str]
) -> bool:
    """Whether the messages that both have are the same, as when the oldest are trimmed away."""
    if old and new and old[0] == new[0] == "msgpack":
        with suppress(ValueError):  # these are not the lists that the keys came from
            before = dict(zip(old_keys, _decode_items(old[1]), strict=True))
            after = zip(new_keys, _decode_items(new[1]), strict=True)
            return all(before.get(key, item) == item for key, item in after)
    return False
