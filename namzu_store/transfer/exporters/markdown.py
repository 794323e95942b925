"""Transcripts as Markdown, in which no message becomes markup."""

import re
from collections.abc import Iterable, Iterator

from namzu_store.model import Entry, TreeNode
from namzu_store.render.transcript import ONE_LINERS, Transcript, facts, heading_of


def _inline(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#|~!]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    """Verbatim, inside a fence longer than any that it holds."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text.rstrip()}\n{fence}\n\n"


def _entry(entry: Entry) -> str:
    heading = _inline(heading_of(entry))
    if entry.kind in ONE_LINERS:
        return f"*{heading}: {_inline(entry.text)}*\n\n"
    return f"**{heading}**\n\n{_fenced(entry.text)}"


def parts(
    nodes: list[TreeNode], shown: list[TreeNode], transcripts: Iterable[Transcript]
) -> Iterator[str]:
    for node, _, entries in transcripts:
        yield f"{'#' * min(node.level + 1, 6)} {_inline(node.session.title or 'Untitled')}\n\n"
        yield "".join(f"- {name}: {_inline(fact)}\n" for name, fact in facts(node)) + "\n"
        yield from map(_entry, entries)
