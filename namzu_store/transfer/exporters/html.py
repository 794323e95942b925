"""A tree of sessions and their transcripts, as one page."""

from collections.abc import Iterable, Iterator

from namzu_store.model import TreeNode
from namzu_store.render.html import page
from namzu_store.render.transcript import Transcript


def parts(
    nodes: list[TreeNode], shown: list[TreeNode], transcripts: Iterable[Transcript]
) -> Iterator[str]:
    return page(nodes, list(transcripts))
