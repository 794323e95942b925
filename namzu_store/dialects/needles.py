"""Finds given texts, however they are spelled, and tells quickly where they cannot be."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from os.path import commonprefix

from namzu_store.dialects import escapes, secrets
from namzu_store.dialects.text import COLOUR_PATTERN

Span = tuple[int, int]

_CUTS = ("…", "...")
_PLAIN_RUN = re.compile(r"[\w.-]+")
_OF_PLAIN = rb"(?i:2[de]|3\d|[46][1-9a-f]|[57][\da]|5f)"
# Hardly any program escapes a letter, so where one has, the text is read in full.
_HIDING = [
    re.compile(pattern).search
    for pattern in (
        rb"\\(?:u00|x)(?:1[bB]|%s)" % _OF_PLAIN,
        b"%(?:25)*" + _OF_PLAIN,
        rb"&#(?:x%s|4[5689]|5[0-7]|6[5-9]|[78]\d|9[057-9]|1[01]\d|12[0-2]);" % _OF_PLAIN,
        rb"\x1b\[",
    )
]
_COLOUR = re.compile(COLOUR_PATTERN)
# A shorter text across two lines is more likely two words, and a longer one is slow to compile.
_WRAPPED_FROM, _WRAPPED_UP_TO = 16, 8192
_WRAP = r"(?:[ \t]?\\?\r?\n[ \t]*+)?"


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


def _as_quoted(word: str) -> Iterator[str]:
    """A pattern for each character. SQL and CSV double a quote, and a shell has ways of its own."""
    for letter, same in groupby(word):
        count = len(list(same))
        if letter in "'\"":
            one = """(?:'"'"'|')""" if letter == "'" else '"'
            yield f"{one}{{{count},{4 * count}}}?"
        else:
            yield from [re.escape(letter)] * count


def _signs(part: str) -> Iterator[bytes]:
    run = _longest_run(part)
    yield to_bytes(run)
    if odd := next((letter for letter in run if not letter.isascii()), None):
        unit, byte = odd.encode("utf-16-be")[:2].hex(), odd.encode()[:1].hex()
        for sign, digits in (("u", unit), ("%", byte), ("\\x", byte)):
            yield from ((sign + case).encode() for case in (digits, digits.upper()))
        yield from (b"&#", b"&amp;#", b"%25", b"%26%23", b"%5Cx")


class _Needle:
    def __init__(self, text: str) -> None:
        self._words, self._may_wrap = text.split(), _WRAPPED_FROM <= len(text) <= _WRAPPED_UP_TO
        self._forms = {text, " ".join(self._words)}  # a title is on one line
        self._head = text[: min(8, max(4, len(text) // 2))]
        self._public = secrets.public_start(text)
        # A new line may begin in one of these, but not in both.
        self._parts = [self._head, text[8:_WRAPPED_FROM]] if self._may_wrap else [self._head]
        self._runs = list(map(_longest_run, self._parts))

    def signs(self) -> Iterator[bytes]:
        """One of these is in any spelling of it, or of its start."""
        return (sign for part in self._parts for sign in _signs(part))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        def joined(word: str) -> str:
            first, *rest = _as_quoted(word)
            escaped = (one if one.isalnum() or one == r"\\" else rf"\\?{one}" for one in rest)
            return (_WRAP if self._may_wrap else "").join([first, *escaped])

        return re.compile(r"\\?[\s+]+".join(map(joined, self._words)))

    def find(self, text: str, may_be_cut: bool) -> Iterator[Span]:
        if not any(run in text for run in self._runs):
            return
        yield from (found.span() for found in self._pattern.finditer(text))
        for form in self._forms:
            head, start = form[: len(self._head)], -1
            while (start := text.find(head, start + 1)) >= 0:
                same = commonprefix([text[start : start + len(form)], form])  # noqa: RUF071
                if same == form or self._public.startswith(same.rstrip()):
                    continue
                end = start + len(same)
                if cut := next((cut for cut in _CUTS if text.startswith(cut, end)), None):
                    yield start, end + len(cut)
                elif may_be_cut and end == len(text):
                    yield start, end


class Needles:
    """The start of a text counts too, where what holds it was shortened."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(texts)
        self.reach = 24 * max(map(len, self.texts), default=64)  # escapes are longer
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
        data = to_bytes(text)
        if not any(sign in data for sign in self._signs):  # colours alone are common, and harmless
            data = to_bytes(_COLOUR.sub("", text)) if "\x1b" in text else data
        if not self.may_be_in(data):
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
