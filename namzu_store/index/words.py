"""How text is split into words and folded, the same for the index and for a search."""

import re
import unicodedata
from functools import cache

from namzu_store.values import scrub

# Scripts that are written without spaces: Thai and Lao, Khmer, kana, Han, Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)

# No character of those, and no surrogate, starts with one of these bytes in UTF-8.
_SPACED_BYTES = bytes([*range(0xE0), 0xE2])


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
