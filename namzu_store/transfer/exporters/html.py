"""A tree of sessions and their transcripts, as one page."""

from collections.abc import Iterator

from namzu_store.api.view import View
from namzu_store.model import TreeNode
from namzu_store.render.html import page
from namzu_store.transfer.transcripts import transcripts_of


def parts(store: View, nodes: list[TreeNode], shown: list[TreeNode]) -> Iterator[str]:
    return page(nodes, {node.session.id for node in shown}, transcripts_of(store, shown))
