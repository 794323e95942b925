"""The viewer's addresses for the parts of a session."""

from namzu_store import Hit
from namzu_store.dialects.images import Image
from namzu_store.render.blocks import Part
from namzu_store.web.visit import address

_MARKS = 8


def to_session(session_id: str, seq: int | None = None, **more: object) -> str:
    place = f"#m{seq}" if seq else ""
    return address(f"/sessions/{session_id}", at=seq or None, **more) + place


def to_hit(hit: Hit, **more: object) -> str:
    """The words to mark are those that matched, which may be other forms than were typed."""
    matched = dict.fromkeys(hit.snippet[start:end].lower() for start, end in hit.highlights)
    return to_session(hit.session_id, hit.seq, mark=list(matched)[:_MARKS], **more)


class Pages:
    """A `render.links.Links`."""

    prefix = ""
    most: int | None = 20_000
    session = staticmethod(to_session)

    def __init__(self, session_id: str, target: int | None = None) -> None:
        self._id, self.target = session_id, target

    def line(self, seq: int) -> str:
        return f"/sessions/{self._id}?at={seq}#m{seq}"

    def image(self, part: Part, number: int, image: Image) -> str:
        return f"{self.whole(part)}/images/{number}"

    def whole(self, part: Part) -> str:
        return f"/sessions/{self._id}/lines/{part.entry.seq}/{part.number}"
