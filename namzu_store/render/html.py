"""A tree of sessions as one HTML page with no scripts and nothing to fetch."""

from collections.abc import Collection, Iterator

from namzu_store.dialects.images import Image
from namzu_store.dialects.zones import UTC_ZONE
from namzu_store.model import Session, TreeNode
from namzu_store.render import blocks, labels, templating, timeline
from namzu_store.render.costs import Cost
from namzu_store.render.links import Links
from namzu_store.render.transcript import Transcript
from namzu_store.render.wording import Clock


class _Anchors:
    most: int | None = None
    target: int | None = None

    def __init__(self, session_id: str, shown: Collection[str]) -> None:
        self.prefix, self._shown = f"s-{session_id}-", shown

    def session(self, session_id: str, seq: int | None = None) -> str | None:
        return f"#s-{session_id}" if session_id in self._shown else None

    def line(self, seq: int) -> str:
        return f"#{self.prefix}m{seq}"

    def image(self, part: blocks.Part, number: int, image: Image) -> str:
        return f"data:{image.media_type};base64,{image.base64}"

    def whole(self, part: blocks.Part) -> None:
        return None


def page(nodes: list[TreeNode], transcripts: list[Transcript]) -> Iterator[str]:
    """A tree of sessions, and the transcripts of some of them."""
    turns = {transcript.node.session.id: transcript.turns for transcript in transcripts}
    children: dict[str | None, list[Session]] = {}
    for node in nodes:
        children.setdefault(node.session.parent_id, []).append(node.session)

    def sections() -> Iterator[tuple[TreeNode, str, Links, Iterator[blocks.Block]]]:
        for node, own_turns, entries, annotations in transcripts:
            key = node.session.id
            shown = labels.annotated(entries, annotations)
            flow = blocks.arranged(shown, own_turns, children.get(key, ()))
            yield node, labels.of_session(annotations), _Anchors(key, turns), flow

    stream = (templating.environment().get_template("export.html")).stream(
        style=templating.style(),
        clock=Clock(UTC_ZONE),
        links=_Anchors("", turns),
        timeline=timeline.laid_out(nodes, turns),
        notes=Cost.of(nodes[0]).footnotes(),
        sections=sections(),
    )
    stream.enable_buffering(64)
    return stream
