"""What a transcript's name and first lines say of its session."""

import os
import re
from itertools import islice
from typing import NamedTuple

from namzu_store import values
from namzu_store.dialects import foreign, times
from namzu_store.dialects.claude import Line
from namzu_store.format import ids
from namzu_store.model import ExternalRef
from namzu_store.transfer.importers import files

PROTOCOL = "claude-code"
_SEARCHED_FOR_CWD = 200


def ref_of(name: str) -> ExternalRef:
    return ExternalRef(PROTOCOL, name)


class Head(NamedTuple):
    name: str
    """The external id."""
    root: str
    """The first message's uuid."""
    cwd: str
    at: str
    opened_at: str
    session: str
    """The id in its lines, which for a sub-agent or a copy is that of another session."""
    agent: str | None
    forked_from: str | None
    is_root_meta: bool
    """Such a line is repeated in files that are no forks."""
    has_parent: bool
    """Whether the first message follows a line that is not in the file."""

    @property
    def renamed(self) -> "Head":
        """For a conversation whose id an earlier one has."""
        return self._replace(name=f"{self.name}/{self.root}")

    @property
    def root_ref(self) -> ExternalRef:
        """Tells the conversation from a later one that reuses its id."""
        return ExternalRef(PROTOCOL, f"{self.root}/{self.name}", "context")


def head_of(path: str) -> Head | None:
    """None if the file has no message."""
    stem = os.path.basename(path).removesuffix(".jsonl")
    lines = (record.value for record in files.records(path, Line, []))
    cwd = opened_at = None
    above = None
    for first in lines:
        cwd = cwd or foreign.text(first.cwd)
        opened_at = opened_at or times.when(first.timestamp, "")
        if first.speaks and isinstance(first.message, dict):
            break
        if first.parent_uuid == above:
            above = first.uuid or above
    else:
        return None
    later = (foreign.text(line.cwd) for line in islice(lines, _SEARCHED_FOR_CWD))
    cwd = cwd or next(filter(None, later), "/unknown")
    session = foreign.text(first.session_id) or values.scrub(stem)
    agent = values.scrub(stem) if stem.startswith("agent-") else None
    if agent and (folder := re.search(rf"/({ids.UUID_PATTERN})/subagents/", path)):
        session = folder[1]
    name = f"{session}/{agent}" if agent else stem if ids.is_uuid(stem) else session
    at = times.when(first.timestamp, "") or opened_at or files.modified(path)
    root = (foreign.text(first.uuid) or name)[:100]
    original = foreign.text(first.forked_from, "sessionId")
    flags = bool(first.is_meta), first.parent_uuid not in (None, above)
    return Head(name, root, cwd, at, opened_at or at, session, agent, original, *flags)
