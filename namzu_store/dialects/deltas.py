"""Bytes as changes to earlier bytes, so that a list which grows is not stored again each step."""

from base64 import b64decode, b64encode

Delta = list[str | list[int]]
"""Base64 text to add, or [start, end] to copy from the earlier bytes."""

_ANCHOR = 48
_MOST_COPIES = 64


def _shared_run(old: bytes, start: int, new: bytes, place: int) -> int:
    view, low, high = memoryview(old), 0, min(len(old) - start, len(new) - place)
    while low < high:  # by halves, so that the bytes are compared in C
        middle = (low + high + 1) // 2
        if new.startswith(view[start + low : start + middle], place + low):
            low = middle
        else:
            high = middle - 1
    return low


def encode(old: bytes, new: bytes) -> Delta:
    """Finds what was kept after an append, an edit or a cut, in a few probes."""
    delta: Delta = []
    done = place = 0
    step = 8
    while old and place + _ANCHOR <= len(new) and len(delta) < _MOST_COPIES:
        anchor = new[place : place + _ANCHOR]
        start = place if old.startswith(anchor, place) else old.find(anchor)
        length = _shared_run(old, start, new, place) if start >= 0 else 0
        if length < 4 * _ANCHOR:
            place, step = place + step, step * 2
            continue
        delta += [b64encode(new[done:place]).decode(), [start, start + length]]
        done = place = place + length
        step = 8
    return [part for part in (*delta, b64encode(new[done:]).decode()) if part]


def apply(value: bytearray, delta: Delta) -> None:
    """In place: an append costs what it adds, so that a chain of them is linear."""
    parts = [b64decode(part) if isinstance(part, str) else part for part in delta]
    offset = 0
    for part in parts:
        if isinstance(part, list) and part[0] != offset:
            value[:] = b"".join(p if isinstance(p, bytes) else value[p[0] : p[1]] for p in parts)
            return
        offset += len(part) if isinstance(part, bytes) else part[1] - part[0]
    offset = 0
    for part in parts:
        if isinstance(part, bytes):
            value[offset : offset + len(part)] = part
        offset += len(part) if isinstance(part, bytes) else part[1] - part[0]
    del value[offset:]
