"""The tree of a pi session, and the context that pi builds from the path to an entry."""

from typing import NamedTuple

from msgspec import Struct

from namzu_store.model import Body


class Node(Struct, gc=False):
    """An entry. `keys` are of its messages that the model sees; a compaction has a `summary`."""

    id: str
    parent: "Node | None"
    keys: list[str]
    last_key: str | None
    """Of the last message on the path to here."""
    summary: str | None = None
    first_kept: str | None = None


class Branch(NamedTuple):
    compaction: Node | None
    keys: list[str]

    @property
    def summary(self) -> list[Body]:
        return [{"role": "user", "content": self.compaction.summary}] if self.compaction else []


def branch_to(leaf: Node | None) -> Branch:
    """The last compaction on the path, what it kept, and all that came after it."""
    compaction, after, node = None, list[Node](), leaf
    while node and not compaction:
        compaction = node if node.summary is not None else None
        after.append(node)
        node = node.parent
    kept: list[Node] = []
    while node and compaction:
        kept.append(node)
        if node.id == compaction.first_kept:
            after += kept
            break
        node = node.parent
    return Branch(compaction, [key for node in reversed(after) for key in node.keys])
