"""Stands in for `Needles`, to note what the scanner finds wherever an eraser would look."""

import re

from namzu_store.dialects import secrets
from namzu_store.dialects.needles import Needles, Span

# Bytes that are no text, and msgpack's lengths, which can read as a letter before a key.
_NOT_TEXT = re.compile("\udcd9.|\udcda..|[\0-\x08\udc80-\udcff]", re.DOTALL)


class Findings(Needles):
    """It has nothing erased.

    Attributes:
        kinds: The kind of each secret.
        cut: Those of them that were only seen shortened.
    """

    def __init__(self) -> None:
        super().__init__(())
        self.kinds: dict[str, str] = {}
        self.cut: set[str] = set()

    def may_be_in(self, data: bytes) -> bool:
        return len(data) >= 6

    def find(self, text: str, field: str | None) -> list[Span]:
        text = _NOT_TEXT.sub("\n", text) if field is None else text
        for kind, start, end in secrets.find_in_field(field or "", text):
            secret = text[start:end].strip()
            if not text.startswith("…", end):
                self.cut.discard(secret)
            elif secret not in self.kinds:
                self.cut.add(secret)
            self.kinds.setdefault(secret, kind)
        return []
