"""What a search means."""

import re
from typing import NamedTuple

from namzu_store.errors import InvalidInputError
from namzu_store.index.words import normalize, spaced
from namzu_store.values import scrub

MAX_QUERY = 2000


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
