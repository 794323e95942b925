"""Reads transcripts for the exporters."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from namzu_store.api.view import View
from namzu_store.dialects.images import only_images
from namzu_store.model import Entry, Session, TreeNode
from namzu_store.render.transcript import Transcript
from namzu_store.transfer.screening import Screen


def entries_of(store: View, session: Session) -> Iterator[Entry]:
    if session.bundle:
        return iter([Entry(0, session.updated_at, "notice", "The session is in cold storage.")])
    return store.transcript(session.id)


def transcripts_of(
    store: View, nodes: Iterable[TreeNode], screen: Screen, *, bodies: bool, images: bool = False
) -> Iterator[Transcript]:
    """Without `bodies`, entries have only their text, so that no more is screened than is shown.

    With `images`, a body holds just those. They cannot be screened.
    """

    def entries(session: Session) -> Iterator[Entry]:
        for entry in entries_of(store, session):
            shown = entry if bodies else replace(entry, body=None)
            shown = screen.passed(shown, f"{session.id}#{entry.seq}")
            yield replace(shown, body=only_images(entry.body)) if images else shown

    for node in nodes:
        turns = screen.passed(store.turns(node.session.id), node.session.id)
        annotations = screen.passed(store.annotations(node.session.id), node.session.id)
        yield Transcript(node, turns, entries(node.session), annotations)
