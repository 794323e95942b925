"""How text becomes words, the same for passages, queries and snippets.

SQLite's `ascii` tokenizer parts words at ASCII spaces and punctuation, and ignores ASCII case.
All that concerns other characters is decided here, so ASCII text needs next to no work.
"""

import json
import re
import string
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from namzu_store.dialects.text import COLOUR_PATTERN
from namzu_store.values import scrub

UNICODE_VERSION = unicodedata.unidata_version

MARK = "·"
"""Normal text has this only before a symbol. Alone, it is a word that no query can name."""
SYMBOL = re.compile(f"{MARK}.")
WORD = re.compile(r"[^\W_]+")
COLOUR_CODE = re.compile(COLOUR_PATTERN)
HUMP = r"(?<=[a-z])(?=[A-Z])|(?<=[0-9])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
"""Where an identifier's parts meet: get|User, utf8|Decode, HTTP|Server, but not in URLs."""

# Scripts that are written without spaces: Thai and Lao, Khmer, kana, Han, Hangul.
_UNSPACED = (
    (0x0E00, 0x0EFF), (0x1100, 0x11FF), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF), (0xAC00, 0xD7AF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x20000, 0x323AF),
)  # fmt: skip
# Unassigned characters too: they are mostly emoji that are newer than this Python.
_SYMBOL_CATEGORIES = ("So", "Sc", "Sm", "Co", "Cn")
_VIRAMA, _TATWEEL = 9, "\u0640"
# Runs are short, so that they can be cached, but never end inside a decomposed syllable.
_RUN = re.compile("([^\0-\x7f]{1,32}[\u1160-\u11ff\u3099\u309a]{0,2})")

_JSON_START = re.compile(r'\s*+[\[{][\[{\s]*+"')
_JSON_ESCAPES = re.compile(
    r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\(?=u))?(?:u[0-9a-fA-F]{4}|["\\/bfnrt])'
)

_LONGEST_IDENTIFIER = 100
_SHAPES = bytes(
    ord("a" if c in string.ascii_lowercase else "A" if c in string.ascii_uppercase else
        "0" if c.isdigit() or not c.isascii() else " ")
    for c in map(chr, range(256))
)  # fmt: skip
_ONLY_WORDS = bytes(shape if shape == ord(" ") else byte for byte, shape in enumerate(_SHAPES))
# In those shapes: the end of a word with a hump. To begin with a literal makes the scan fast.
_FROM_HUMP = re.compile(rb"A(?<!AA)(?:(?<=aA)|(?<=0A)a|A++aa)[aA0]*")


class _Table(dict[int, str]):
    """For `str.translate`, filled as characters turn up."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = result = self._rule(chr(code))
        return result


def _is_unspaced(character: str) -> bool:
    return any(first <= ord(character) <= last for first, last in _UNSPACED)


def _without_accent(character: str) -> str:
    """In lower case, unless it turns out to be an ASCII letter, whose case may mark a hump."""
    if unicodedata.combining(character) not in (0, _VIRAMA) or character == _TATWEEL:
        return ""
    if character.isascii() or not character.isalnum() or _is_unspaced(character):
        return character
    for simpler in (unicodedata.normalize("NFKD", character), character.casefold()):
        if simpler != character:
            return simpler.translate(_WITHOUT_ACCENT)
    # Letters such as ø and ł have no decomposition, but their names tell.
    name = unicodedata.name(character, "")
    base = re.fullmatch(r"LATIN SMALL LETTER (?:DOTLESS )?(\w)(?: WITH .*)?", name)
    return base[1].lower() if base else character


def _set_apart(character: str) -> str:
    if character.isalnum():
        return f" {character} " if _is_unspaced(character) else character
    is_symbol = unicodedata.category(character) in _SYMBOL_CATEGORIES
    return f" {MARK}{character} " if is_symbol and character != "\ufffd" else " "


_WITHOUT_ACCENT = _Table(_without_accent)
_NORMAL = _Table(lambda c: "".join(map(_set_apart, c.translate(_WITHOUT_ACCENT))))


@lru_cache(4096)
def _normal_run(run: str) -> str:
    return unicodedata.normalize("NFC", run).translate(_NORMAL)


def unescaped(text: str) -> str:
    """Many tools answer in JSON, where the `n` of an escaped newline would hide the next word.

    It is not parsed, as a long result is often cut short.
    """
    if "\\" in text and _JSON_START.match(text):
        return _JSON_ESCAPES.sub(lambda escape: _character(escape[0]), text)
    return text


@lru_cache(4096)
def _character(escape: str) -> str:
    return scrub(json.loads(f'"{escape}"'))


def normalize(text: str) -> str:
    """Text without accents and colour codes, whose words are what `WORD` and `SYMBOL` match.

    Each character of an unspaced script becomes a word, so any run of them is a phrase.
    """
    if "\x1b" in text:
        text = COLOUR_CODE.sub(" ", text)
    if text.isascii():
        return text
    pieces = _RUN.split(text)
    pieces[1::2] = map(_normal_run, pieces[1::2])
    return "".join(pieces)


def fold(text: str) -> str:
    """Only case and accents go: for looking for one text inside another."""
    return unicodedata.normalize("NFC", text).translate(_WITHOUT_ACCENT).lower()


def columns(text: str) -> tuple[str, str]:
    """A passage as `_words` has it: its words in their order, and what else finds it.

    That is the parts of its identifiers, its symbols, and words that a colour code cuts in two.
    Among the words, those would break phrases.
    """
    text = unescaped(text)
    normal = normalize(text)
    others = [*map(parts_of, _identifiers(normal))]
    if MARK in normal:
        others += dict.fromkeys(SYMBOL.findall(normal))
        normal = SYMBOL.sub("", normal)
    if "\x1b" in text:
        whole = WORD.findall(normalize(COLOUR_CODE.sub("", text)))
        others += sorted(set(whole).difference(WORD.findall(normal)))
    return normal, f" {MARK} ".join(others)


def _identifiers(normal: str) -> list[str]:
    """The words that have a hump, each once."""
    encoded = normal.encode()
    shapes = encoded.translate(_SHAPES)
    found: dict[bytes, None] = {}
    for hump in _FROM_HUMP.finditer(shapes):
        at, end = hump.span()
        found[encoded[shapes.rfind(b" ", 0, at) + 1 : end]] = None
    return [word.decode() for word in found if len(word) <= _LONGEST_IDENTIFIER]


def most_repeats(normal: str) -> int:
    """How often the most frequent word stands in normal text that has no symbols; at least 1."""
    found = normal.lower().encode().translate(_ONLY_WORDS).split()
    return max(Counter(found).values(), default=1)


@lru_cache(16384)
def parts_of(identifier: str) -> str:
    return re.sub(HUMP, " ", identifier)


class Origins:
    """Leads from places in `normalize(text)` back to the text, which has no colour codes."""

    def __init__(self, text: str) -> None:
        self._runs = _RUN.finditer(text)
        self._starts = [0]  # in normal text, of the runs that were read so far
        self._read = [(0, "")]

    def start(self, place: int) -> int:
        return self._origin(place, is_end=False)

    def end(self, place: int) -> int:
        return self._origin(place, is_end=True)

    def _origin(self, place: int, *, is_end: bool) -> int:
        while self._starts[-1] <= place and (found := next(self._runs, None)):
            at, run = self._read[-1]
            plain = found.start() - at - len(run)
            self._starts.append(self._starts[-1] + len(_normal_run(run)) + plain)
            self._read.append((found.start(), found[0]))
        number = bisect_right(self._starts, place) - 1
        (at, run), into = self._read[number], place - self._starts[number]
        if (beyond := into - len(_normal_run(run))) >= 0:
            return at + len(run) + beyond
        lengths = [len(_normal_run(run[:size])) for size in range(len(run) + 1)]
        if is_end:  # take in the whole of the last character, with its accents
            into = lengths[bisect_left(lengths, into)]
        return at + bisect_right(lengths, into) - 1
