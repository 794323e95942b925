"""The words in the index that a term stands for: a word's other forms, or a prefix's completions.

The index holds words as they were written, and a query names the forms. An index of stems could
not tell an exact form from another, and would lose prefixes such as `retrie*` and `runni*`.
"""

import re
from bisect import bisect_left

import apsw

MAX_COMPLETIONS = 32

_ENDINGS = """
    e s es ed ing ings y ies ied ying ly ely er ers or ors ion ions ation ations ate ates ated ating
    ment ments ement ements ent ents ence ences ency encies ance ances able ible ability al ally
    ive ity ities ful fully ness ize izes ized izing ization
""".split()  # noqa: SIM905


def others(db: apsw.Connection, word: str) -> list[str]:
    """The English words with the stem of a word in lower case, if some passage has them."""
    if not (word.isascii() and word.isalpha()):
        return []
    stem = _stems(db, [word])[0]
    # A stem may have lost a doubled letter (run, running), or have an i for a y (retri, retry).
    bases = {stem, stem + stem[-1], stem[:-1]} - {""}
    guesses = sorted({base + ending for base in bases for ending in ("", *_ENDINGS)} - {word})

    found, position = [], 0
    while position < len(guesses) and (term := _first_from(db, guesses[position])):
        position = bisect_left(guesses, term)
        if guesses[position : position + 1] == [term]:
            found.append(term)
            position += 1
    return [form for form, its in zip(found, _stems(db, found), strict=True) if its == stem]


def completions(db: apsw.Connection, prefix: str) -> list[str] | None:
    """The longer words that begin with a prefix in lower case. None if there are many."""
    found = [prefix]
    while (term := _first_from(db, f"{found[-1]} ")).startswith(prefix):
        if len(found) > MAX_COMPLETIONS:
            return None
        found.append(term)
    return found[1:]


def _first_from(db: apsw.Connection, start: str) -> str:
    return db.execute("SELECT term FROM _terms WHERE term >= ? LIMIT 1", (start,)).get or ""


def _stems(db: apsw.Connection, words: list[str]) -> list[str]:
    """By Porter's rules, which alone would part `try` from `tried` and `add` from `added`."""
    porter = db.fts5_tokenizer("porter", ["ascii"])
    tokens = porter(" ".join(words).encode(), apsw.FTS5_TOKENIZE_QUERY, None)
    stems = [str(token[-1]) for token in tokens]
    return re.sub(r"(?<=\w\w)y\b", "i", re.sub(r"dd\b", "d", " ".join(stems))).split()
