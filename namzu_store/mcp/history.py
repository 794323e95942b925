"""The store as the tools show it."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from namzu_store import Entry, Session, View
from namzu_store.dialects.masking import masked
from namzu_store.dialects.zones import Zone
from namzu_store.mcp.quoting import field
from namzu_store.render import costs
from namzu_store.render.text import counted, minute
from namzu_store.render.tools import readable
from namzu_store.render.transcript import marked_heading_of

T = TypeVar("T")

_TOOL_LENGTH, _SPEECH_LENGTH = 1000, 3000
OPENED_LENGTH = 6000
"""What a page shows of the message that it was opened at."""


class Message(NamedTuple):
    """The entries of one line of a log, as one text. A page shows `shown_length` characters."""

    seq: int
    ts: str
    text: str
    shown_length: int


class History(NamedTuple):
    view: View
    zone: Zone
    masks_secrets: bool

    def screened(self, value: T) -> T:
        """Whole values go through here before any part of them is cut out."""
        return masked(value) if self.masks_secrets else value

    def time(self, ts: str) -> str:
        return field(minute(ts, self.zone))

    @property
    def zone_note(self) -> str:
        return f"Times are in {self.zone.name}."

    def messages(self, entries: Iterable[Entry]) -> Iterator[Message]:
        for seq, group in groupby(entries, key=lambda entry: entry.seq):
            parts = list(group)
            text = "\n".join(map(self._text, parts))
            is_speech = any(part.kind in ("prompt", "answer") for part in parts)
            yield Message(seq, parts[0].ts, text, _SPEECH_LENGTH if is_speech else _TOOL_LENGTH)

    def _text(self, entry: Entry) -> str:
        """JSON's quotes give some secrets away and its escapes hide others: both forms are read."""
        said = self.screened(entry.text)
        if (laid_out := readable(replace(entry, text=said))) != said:
            said = self.screened(laid_out)
        return f"{self.screened(marked_heading_of(entry))}: {said}"

    def message(self, session_id: str, seq: int) -> Message | None:
        """What `show ID#SEQ` marks. Its number is another if the line's text shows elsewhere."""
        return next(self.messages(self.view.excerpt(session_id, seq, 0).entries), None)

    def described(self, session: Session) -> str:
        s = self.screened(session)
        facts = [
            f"last active {self.time(s.updated_at)}",
            s.cwd or s.project,
            s.branch and f"branch {s.branch}",
            s.agent,
            s.model,
            "in cold storage" if s.bundle else s.status,
            "damaged" * s.damaged,
            s.parent_id and f"sub-agent of {s.parent_id}",
            counted(s.turns, "turn"),
            counted(s.tokens, "token"),
            f"cost {costs.shown(s)}",
            s.tags and f"tags {', '.join(s.tags)}",
        ]
        lines = [
            f"session_id={s.id} title: {field(s.title or '(none)')}",
            "  " + " | ".join(field(fact) for fact in facts if fact),
        ]
        if s.summary:
            lines.append(f"  summary ({s.summary.outcome}): {field(s.summary.text, 500)}")
        return "\n".join(lines)
