"""Transcripts as Markdown. What the model wrote stays Markdown, and the rest is verbatim."""

from collections.abc import Iterable, Iterator

from namzu_store.model import Entry, TreeNode
from namzu_store.render.labels import annotated
from namzu_store.render.markdown import fenced, inline, quoted
from namzu_store.render.tools import readable
from namzu_store.render.transcript import ONE_LINERS, Transcript, facts, marked_heading_of

_WRITTEN_AS_MARKDOWN = ("answer", "reasoning", "compaction")


def _entry(entry: Entry) -> str:
    heading = inline(marked_heading_of(entry))
    if entry.kind in ONE_LINERS:
        return f"*{heading}: {inline(entry.text)}*\n\n"
    said = quoted(entry.text) if entry.kind in _WRITTEN_AS_MARKDOWN else fenced(readable(entry))
    return f"**{heading}**\n\n{said}\n"


def parts(
    nodes: list[TreeNode], shown: list[TreeNode], transcripts: Iterable[Transcript]
) -> Iterator[str]:
    for node, _, entries, annotations in transcripts:
        yield f"{'#' * min(node.level + 1, 6)} {inline(node.session.title or 'Untitled')}\n\n"
        yield from (f"- {name}: {inline(fact)}\n" for name, fact in facts(node, annotations))
        yield "\n"
        yield from map(_entry, annotated(entries, annotations))
