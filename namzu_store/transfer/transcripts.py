"""Reads transcripts for the exporters."""

from collections.abc import Iterable, Iterator

from namzu_store.api.view import View
from namzu_store.model import Entry, Session, TreeNode
from namzu_store.render.transcript import Transcript


def entries_of(store: View, session: Session) -> Iterator[Entry]:
    if session.bundle:
        return iter([Entry(0, session.updated_at, "notice", "The session is in cold storage.")])
    return store.transcript(session.id)


def transcripts_of(store: View, nodes: Iterable[TreeNode]) -> Iterator[Transcript]:
    for node in nodes:
        yield Transcript(node, store.turns(node.session.id), entries_of(store, node.session))
