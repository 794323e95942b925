"""Finds the records in a line that holds several, as a writer that was killed leaves it."""

import json
import re
from collections.abc import Iterator

_TRIES = 16  # each may read the whole line
_OPENING = re.compile(r'\{\s*"[^"]{0,64}"')
_decode = json.JSONDecoder().raw_decode


def spans(line: bytes) -> Iterator[tuple[int, int]]:
    """Where each whole JSON object starts and ends, without those inside a broken one."""
    text = line.decode("latin-1")  # so that a character is a byte
    start, tries = text.find("{"), _TRIES
    while start >= 0 and tries:
        try:
            end = _decode(text, start)[1]
        except (ValueError, RecursionError):
            # With no newline, the broken record is still being written, and nothing follows it.
            start, tries = _next_record(text, start) if text.endswith("\n") else -1, tries - 1
            continue
        if text[end : end + 8].lstrip().startswith((",", "]", "}")):  # it is part of something
            start = _next_record(text, end) if text.endswith("\n") else -1
        else:
            yield start, end
            start = text.find("{", end)


def _next_record(text: str, broken: int) -> int:
    """An object that stands where a value could is a record only if it opens like the line."""
    own = _OPENING.search(text)
    for found in re.compile(r'\{(?=\s*")').finditer(text, broken + 1):
        before = text[max(0, found.start() - 8) : found.start()].rstrip()
        if not before.endswith((":", "[", ",")):
            return found.start()
        if own and text.startswith(own[0], found.start()):
            return found.start()
    return -1
