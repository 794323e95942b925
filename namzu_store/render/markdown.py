"""A message's Markdown, made safe to stand in a document among others."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from uuid import uuid4

from markdown_it import MarkdownIt
from markdown_it.token import Token

_SAFE_TARGET = r"(?i:https?://|mailto:)|[\w.%~+-]*[/#?)]"
# The characters that a backslash disarms. The first branch steps over those that have one.
_LIVE = re.compile(
    rf"""\\. | (
        <(?=[\w/!?])(?!https?://[^\s<>]*>)  # HTML, or a link to some other scheme
        | !(?=\[)                           # an image, which becomes a link
        | (?<=\])\((?!{_SAFE_TARGET})       # a link that might run something
        | (?<=\]):                          # a definition, which would reach other messages
    )""",
    re.VERBOSE,
)
_CODE = ("code_inline", "code_block", "fence")


class _Credulous(MarkdownIt):
    """Reads as a viewer might that takes any link."""

    def validateLink(self, url: str) -> bool:
        return True


@cache
def _parsers() -> tuple[MarkdownIt, ...]:
    """A table's bar can end a cell inside what would otherwise be code."""
    return _Credulous("commonmark"), _Credulous("commonmark").enable("table")


def _tokens(parser: MarkdownIt, text: str, found: dict[str, Any] | None = None) -> Iterator[Token]:
    for token in parser.parse(text, found):
        yield token
        yield from token.children or ()


def _is_inert(parser: MarkdownIt, text: str) -> bool:
    found: dict[str, Any] = {}
    for token in _tokens(parser, text, found):
        if token.type in ("html_block", "html_inline", "image"):
            return False
        if token.type == "link_open" and not re.match(_SAFE_TARGET, f"{token.attrs['href']})"):
            return False
    return not found.get("references")


def _disarmed(text: str) -> str:
    """A backslash would show in code, so a numbered mark at each place finds out which is code."""
    places = [found.start() for found in _LIVE.finditer(text) if found[1]]
    if not places:
        return text
    start, *rest = (text[a:b] for a, b in zip([0, *places], [*places, None], strict=True))
    mark, parsers = uuid4().hex, _parsers()[: 1 + ("|" in text)]
    marked = start + "".join(f"{mark}{number}\\{part}" for number, part in enumerate(rest))
    in_code = set(range(len(rest)))
    for parser in parsers:
        code = " ".join(token.content for token in _tokens(parser, marked) if token.type in _CODE)
        in_code.intersection_update(map(int, re.findall(rf"{mark}(\d+)", code)))
    if in_code:
        kept = start + "".join("\\" * (n not in in_code) + part for n, part in enumerate(rest))
        # A tag at the start of a line breaks a span of code that began on an earlier one.
        if all(_is_inert(parser, kept) for parser in parsers):
            return kept
    return "\\".join([start, *rest])


def quoted(text: str) -> str:
    """Markdown in a block quote, whose end also ends whatever it leaves open.

    HTML and links other than to the web, mail or a path become text, and images become links.
    """
    margin = "  >" if "\t" in text else ">"  # four columns leave the tab stops where they were
    lines = re.split(r"\r\n?|\n", text.strip("\r\n"))
    return _disarmed("".join(f"{margin} {line}\n" if line else f"{margin}\n" for line in lines))


def inline(text: str) -> str:
    """On one line, with no markup."""
    return re.sub(r"[\\`*_\[\]<>&#|~!]", r"\\\g<0>", " ".join(text.split()))


def fenced(text: str) -> str:
    """Verbatim, inside a fence longer than any that it holds."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text.rstrip()}\n{fence}\n"
