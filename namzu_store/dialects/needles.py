"""Finds given texts, however they are spelled, and tells quickly where they cannot be."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from os.path import commonprefix

from namzu_store.dialects import escapes

Span = tuple[int, int]

_CUTS = ("…", "...")
_PLAIN_RUN = re.compile(r"[\w.-]+")
_OF_PLAIN = rb"(?i:2[de]|3\d|[46][1-9a-f]|[57][\da]|5f)"
# Hardly any program escapes a letter, so where one has, the text is read in full.
_HIDING = [
    re.compile(pattern).search
    for pattern in (rb"\\u00(?:1[bB]|%s)" % _OF_PLAIN, b"%" + _OF_PLAIN, rb"\x1b\[")
]


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _longest_run(text: str) -> str:
    return max(_PLAIN_RUN.findall(text), key=len, default="")


def _in_base64(text: str) -> Iterator[str]:
    """What its encoding holds whatever stands around it, for each place in a group of three."""
    run = to_bytes(_longest_run(text))
    data = (run if len(run) >= 9 else to_bytes(text))[-24:]
    for shift, unsure in enumerate((0, 2, 3)):
        encoded = b64encode(bytes(shift) + data).decode()[unsure : (shift + len(data)) * 4 // 3]
        yield max(re.split("[+/]", encoded), key=len)


class _Needle:
    def __init__(self, text: str) -> None:
        words = text.split()
        self.forms = {text, " ".join(words)}  # a title is on one line
        self.head = text[: min(8, max(4, len(text) // 2))]
        self.word = max(words, key=len)
        self.pattern = re.compile(r"[\s+]+".join(map(re.escape, words)))

    def signs(self) -> Iterator[bytes]:
        """One of these is in any spelling of it, or of its start."""
        run = _longest_run(self.head)
        yield to_bytes(run)
        if odd := next((letter for letter in run if not letter.isascii()), None):
            unit, byte = odd.encode("utf-16-be")[:2].hex(), odd.encode()[:1].hex()
            for sign, digits in (("\\u", unit), ("%", byte), ("\\x", byte)):
                yield from ((sign + case).encode() for case in (digits, digits.upper()))
            yield b"&#"

    def find(self, text: str, may_be_cut: bool) -> Iterator[Span]:
        if self.word in text:
            yield from (found.span() for found in self.pattern.finditer(text))
        for form in self.forms:
            head, start = form[: len(self.head)], -1
            while (start := text.find(head, start + 1)) >= 0:
                end = start + len(commonprefix([text[start : start + len(form)], form]))  # noqa: RUF071
                if end - start == len(form):
                    continue
                if cut := next((cut for cut in _CUTS if text.startswith(cut, end)), None):
                    yield start, end + len(cut)
                elif may_be_cut and end == len(text):
                    yield start, end


class Needles:
    """The start of a text counts too, where what holds it was shortened."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(texts)
        self._needles = [_Needle(text) for text in self.texts]
        self.in_base64 = {part for text in self.texts for part in _in_base64(text)}
        self._signs = {sign for needle in self._needles for sign in needle.signs()}
        self._signs.update(part.encode() for part in self.in_base64)

    def may_be_in(self, data: bytes) -> bool:
        return any(sign in data for sign in self._signs) or any(look(data) for look in _HIDING)

    def are_in(self, text: str) -> bool:
        return bool(self.find(text, ""))

    def find(self, text: str, field: str | None) -> list[Span]:
        """In order, and apart. `field` is what holds the text, or None for bytes of any kind."""
        if not self.may_be_in(to_bytes(text)):
            return []
        may_be_cut = field is not None and (
            len(text) >= 500 or field in ("title", "description", "preview")
        )
        spans = {
            reading.span(*span)
            for reading in escapes.readings(text)
            for needle in self._needles
            for span in needle.find(reading.text, may_be_cut)
        }
        if field is None:  # a byte before it that reads as a backslash may be its length
            spans = {(start, end) for start, end in spans if (start + 1, end) not in spans}
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged
