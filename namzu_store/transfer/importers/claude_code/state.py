"""What the lines so far mean for the next one, which is all that a bookmark has to keep."""

import msgspec
from msgspec import Struct, field

from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.claude_code.costs import Costs
from namzu_store.transfer.importers.claude_code.queued import Queue


class State(Struct):
    """Fields are replaced and never changed in place, so that a shallow copy is a snapshot."""

    at: str
    model: str | None = None
    title: tuple[int, str] = (-1, "")
    """With its rank."""
    ending: tuple[str, str] | None = None
    """The status and error of a turn that was cut short."""
    is_inherited: bool | None = None
    """Of the last answer."""
    has_inherited: bool = False
    has_paid: bool = False
    unpaid: int = 0
    """The tokens of its own calls since the last total."""
    queue: Queue = field(default_factory=Queue)
    costs: Costs = field(default_factory=Costs)


class Saved(Struct):
    """`position` is that of the last prompt or call; the file was read up to `end`."""

    position: files.Position
    end: files.Position
    state: State


def dump(saved: Saved) -> bytes:
    return msgspec.msgpack.encode(saved)


def load(data: bytes | None, path: str) -> Saved | None:
    """None unless the file has only grown since."""
    try:
        saved = msgspec.msgpack.decode(data or b"", type=Saved)
    except ValueError:
        return None
    return saved if files.only_grew(path, saved.end) else None
