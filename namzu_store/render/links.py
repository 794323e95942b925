"""Where the links of a transcript lead: to places in an export, or to the viewer's pages."""

from typing import Protocol

from namzu_store.dialects.images import Image
from namzu_store.render.blocks import Part


class Links(Protocol):
    """Of one session's transcript."""

    prefix: str
    """Starts the ids of its elements, for a page that has several transcripts."""
    most: int | None
    """How many characters of a text to show."""
    target: int | None
    """The line that the reader asked for."""

    def session(self, session_id: str, seq: int | None = None) -> str | None:
        """None if there is no page of it to go to."""

    def line(self, seq: int) -> str: ...

    def image(self, part: Part, number: int, image: Image) -> str: ...

    def whole(self, part: Part) -> str | None:
        """All of a text that is longer than `most`."""
