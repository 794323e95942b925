"""Transcripts as Markdown. What the model wrote stays Markdown, and the rest is verbatim."""

from collections.abc import Iterable, Iterator

from namzu_store.model import Entry, TreeNode
from namzu_store.render.markdown import fenced, inline, quoted
from namzu_store.render.tools import readable
from namzu_store.render.transcript import ONE_LINERS, Transcript, facts, heading_of

_WRITTEN_AS_MARKDOWN = ("answer", "reasoning", "compaction")


def _entry(entry: Entry) -> str:
    heading = inline(heading_of(entry))
    if entry.kind in ONE_LINERS:
        return f"*{heading}: {inline(entry.text)}*\n\n"
    said = quoted(entry.text) if entry.kind in _WRITTEN_AS_MARKDOWN else fenced(readable(entry))
    return f"**{heading}**\n\n{said}\n"


def parts(
    nodes: list[TreeNode], shown: list[TreeNode], transcripts: Iterable[Transcript]
) -> Iterator[str]:
    for node, _, entries in transcripts:
        yield f"{'#' * min(node.level + 1, 6)} {inline(node.session.title or 'Untitled')}\n\n"
        yield "".join(f"- {name}: {inline(fact)}\n" for name, fact in facts(node)) + "\n"
        yield from map(_entry, entries)
