"""Text as the full-text table takes it, queries against it, and snippets of what they find."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from namzu_store.errors import InvalidInputError
from namzu_store.values import scrub

MAX_QUERY = 2000
_SNIPPET = 160
# Scripts that are written without spaces: Thai and Lao, Khmer, kana, Han, Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)

# No character of those, and no surrogate, starts with one of these bytes in UTF-8.
_SPACED_BYTES = bytes([*range(0xE0), 0xE2])

Spans = tuple[tuple[int, int], ...]


@cache
def _unspaced_runs() -> re.Pattern[str]:
    return re.compile(f"[{_UNSPACED}\ud800-\udfff]+")


def spaced(text: str) -> str:
    """Each character of an unspaced script becomes a word, so any run of them is a phrase."""
    if text.isascii() or not text.encode("utf-8", "surrogatepass").translate(None, _SPACED_BYTES):
        return text
    return _unspaced_runs().sub(lambda run: f" {' '.join(scrub(run[0]))} ", text)


class _Normalized(dict[int, str]):
    """Lower case without accents, character for character, so that offsets stay the same."""

    def __missing__(self, code: int) -> str:
        self[code] = plain = unicodedata.normalize("NFD", chr(code).lower())[0]
        if "\uac00" <= chr(code) <= "\ud7af":
            self[code] = plain = chr(code)
        return plain


_normalized = _Normalized()


def normalize(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_normalized)


class Query(NamedTuple):
    """`match` is for FTS5 and `pattern` finds the same words in normalized text."""

    match: str
    pattern: re.Pattern[str]


def parse(text: str) -> Query | None:
    """Words, "quoted phrases" and prefix* are all the syntax there is. None: no words."""
    if len(text) > MAX_QUERY:
        raise InvalidInputError(f"a search may be {MAX_QUERY:,} characters long at most")
    phrases, patterns = [], []
    for found in re.finditer(r'"([^"]*)"(\*?)|([^\s"]+)', scrub(text).replace("\0", " ")):
        term = found[3] or found[1]
        is_prefix = bool(found[2]) or term.endswith("*")
        tokens = re.findall(r"[^\W_]+", spaced(normalize(term)))
        if not tokens:
            continue
        phrases.append(f'"{spaced(term)}"' + "*" * is_prefix)
        pattern = r"[\W_]*".join(map(re.escape, tokens))
        start = r"(?<![a-z0-9])" if tokens[0].isascii() else ""
        end = r"[^\W_]*" if is_prefix else r"(?![a-z0-9])" if tokens[-1].isascii() else ""
        patterns.append(start + pattern + end)
    return Query(" ".join(phrases), re.compile("|".join(patterns))) if phrases else None


def snippet(text: str, searched: str, pattern: re.Pattern[str]) -> tuple[str, Spans]:
    """One line of `text` around the first match in `searched`, which is of the same length."""
    first = pattern.search(searched)
    start = max(0, first.start() - _SNIPPET // 3) if first else 0
    if first and start:
        start = text.find(" ", start, first.start()) + 1 or start
    end = max(start + _SNIPPET, min(first.end(), start + MAX_QUERY) if first else 0)
    line, spans, done = "…" * bool(start), [], start
    for found in pattern.finditer(searched, start, end + 1):
        if found.end() <= end:
            line += _flat(text[done : found.start()])
            marked = _flat(text[found.start() : found.end()])
            spans.append((len(line), len(line) + len(marked)))
            line, done = line + marked, found.end()
    return line + _flat(text[done:end]).rstrip() + "…" * (end < len(text)), tuple(spans)


def _flat(text: str) -> str:
    return re.sub(r"\s+", " ", scrub(text))
