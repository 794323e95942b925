"""The command that reopens an imported session in its own agent."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from namzu_store.dialects.sources import RESUME
from namzu_store.model import Session


class Resume(NamedTuple):
    """As text it is a line for a shell. `folder` is None if the source does not name one."""

    session: Session
    folder: str | None
    command: list[str]

    def __str__(self) -> str:
        line = " ".join(map(_quoted, self.command))
        return f"cd {_quoted(self.folder)} && {line}" if self.folder else line


def _quoted(word: str) -> str:
    """Also safe to show on a terminal."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"


def resume_of(ancestry: Sequence[Session]) -> Resume | None:
    """Of the last session, or else of the nearest above it that its agent can reopen."""
    for session in reversed(ancestry):
        ref = next((r for r in session.refs if r.protocol in RESUME and r.kind == "session"), None)
        if ref is None:
            return None
        # A sub-agent's id has a slash. One that starts with a dash would be taken for an option.
        if "/" not in ref.external_id and ref.external_id[:1].isalnum():
            is_known = session.cwd and session.cwd.startswith("/") and session.cwd != "/unknown"
            command = [word.replace("{}", ref.external_id) for word in RESUME[ref.protocol]]
            return Resume(session, session.cwd if is_known else None, command)
    return None
