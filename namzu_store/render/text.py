"""Text that is safe for a terminal, its width there, and numbers as people read them."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from functools import cache

from namzu_store import values
from namzu_store.dialects.zones import UTC_ZONE, Zone

# Controls, line separators, and the marks that reorder text on screen.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"


def harmless(text: str) -> str:
    """Text that cannot drive a terminal."""
    if text.isprintable():
        return text
    text = values.scrub(text).replace("\r\n", "\n")
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    """For a page: without colour codes, and with a line for each redrawing of a progress bar."""
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]", "", text)
    return harmless(text.replace("\r\n", "\n").replace("\r", "\n"))


def flat(text: str) -> str:
    return harmless(text).replace("\n", " ").replace("\t", " ")


@cache
def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def clipped(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    kept = text[: max(room - 1, 0)]
    while kept and width(kept) >= room:
        kept = kept[:-1]
    return kept + "…"


def json_line(value: object) -> str:
    """JSON on one line, with whatever could drive a terminal escaped."""
    text = values.dumps(value).decode()
    if not text.isascii() or "\x7f" in text:
        text = re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)
    return text + "\n"


def minute(ts: str, zone: Zone = UTC_ZONE) -> str:
    if zone is not UTC_ZONE:
        with suppress(ValueError, OverflowError):  # another program's log may hold anything
            ts = zone.local(datetime.fromisoformat(ts)).isoformat()
    return ts[:16].replace("T", " ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
