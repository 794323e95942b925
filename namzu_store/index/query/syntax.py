"""What a search means."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import apsw

from namzu_store.errors import InvalidInputError
from namzu_store.index import words
from namzu_store.index.query import forms

MAX_QUERY = 2000

_START = rf"(?:(?<![^\W_])|{words.HUMP})"
_END = rf"(?:(?![^\W_])|{words.HUMP})"

Spelling = tuple[str, ...]
"""Words in a row."""


class Term(NamedTuple):
    words: Spelling
    is_prefix: bool = False
    is_quoted: bool = False


class Query(NamedTuple):
    match: str
    """For FTS5."""
    terms: int
    is_as_typed: bool
    has_open_prefix: bool
    """One that is left to FTS5, which gathers all of its matches whenever a statement begins."""
    pattern: str
    """Finds the same words in normal text."""


def parse(text: str) -> list[Term]:
    """Words, "quoted phrases" and prefix* are all the syntax there is."""
    if len(text) > MAX_QUERY:
        raise InvalidInputError(f"a search may be {MAX_QUERY:,} characters long at most")
    return list(dict.fromkeys(_terms(text)))


def _terms(text: str) -> Iterator[Term]:
    """Beside words, a symbol is as punctuation: `€600` is `600`. Alone, it is a term."""
    for found in re.finditer(r'"([^"]*)"(\*?)|([^\s"]+)', text):
        typed = found[3] or found[1]
        normal = words.normalize(typed)
        if spelling := tuple(words.WORD.findall(normal)):
            yield Term(spelling, bool(found[2]) or typed.endswith("*"), is_quoted=not found[3])
        else:
            yield from (Term((symbol,)) for symbol in words.SYMBOL.findall(normal))


def as_typed(terms: list[Term]) -> Query:
    """For the passages that have each term in its very form, and a prefix as a whole word."""
    return Query(_match_as_typed(terms), len(terms), True, False, _pattern(terms))


def in_any_form(db: apsw.Connection, terms: list[Term]) -> Query:
    """For the other passages: with other forms, completions, and parts of identifiers."""
    groups, marked, has_open_prefix = [], [*terms], False
    for term in terms:
        spellings = [term.words]
        if len(term.words) == 1 and not (term.is_prefix or term.is_quoted):
            spellings += [(form,) for form in forms.others(db, term.words[0].lower())]
            marked += map(Term, spellings[1:])
        choices = [("", spelling) for spelling in spellings]
        parts = tuple(words.parts_of(" ".join(term.words)).split())
        if parts != term.words:  # UserName is also in getUserName
            choices.append(("others: ", parts))
        phrases = [
            column + phrase
            for column, spelling in choices
            for phrase in (_completed(db, spelling) if term.is_prefix else [_phrase(spelling)])
        ]
        has_open_prefix |= any(phrase.endswith("*") for phrase in phrases)
        groups.append(f"({' OR '.join(phrases)})")
    # The last part adds no match, but tells which are as typed. With NOT in its place, FTS5
    # would read all of a common word's matches to find the next one that is left.
    match = f"({' AND '.join(groups)}) OR ({_match_as_typed(terms)})"
    return Query(match, len(terms), False, has_open_prefix, _pattern(marked))


def _match_as_typed(terms: list[Term]) -> str:
    return " AND ".join(
        ("" if words.SYMBOL.match(term.words[0]) else "text: ") + _phrase(term.words)
        for term in terms
    )


def _completed(db: apsw.Connection, spelling: Spelling) -> list[str]:
    """Phrases for a prefix. Words that are named cost only as much as is read of their matches."""
    longer = forms.completions(db, spelling[-1].lower())
    if longer is None:
        return [f"{_phrase(spelling)}*"]
    return [_phrase((*spelling[:-1], word)) for word in [spelling[-1], *longer]]


def _phrase(spelling: Spelling) -> str:
    return f'"{" ".join(spelling)}"'


def _pattern(terms: list[Term]) -> str:
    each = [
        r"[\W_]*".join(f"(?ai:{re.escape(word)})" for word in term.words)
        + (r"[^\W_]*" if term.is_prefix else _END)
        for term in terms
    ]
    each.sort(key=len, reverse=True)  # of two that start alike, the longer is marked
    initials = re.escape("".join(term.words[0][0] for term in terms))  # only to fail sooner
    return f"(?=(?ai:[{initials}])){_START}(?:{'|'.join(each)})"
