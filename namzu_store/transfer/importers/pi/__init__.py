"""pi's sessions: `sessions/<slug>/<time>_<id>.jsonl`, each a header and a tree of entries."""

import ntpath
import os
from collections.abc import Iterator

from namzu_store import values
from namzu_store.dialects import foreign, times
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.events import Found, SourceSession, Unknown
from namzu_store.transfer.importers.pi import messages
from namzu_store.transfer.importers.pi.messages import Entry
from namzu_store.transfer.importers.pi.transcript import Transcript
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

PROTOCOL = "pi"
_NO_SESSIONS = ("node_modules", "git", "npm", "bin", "extensions", "skills")


def default_path() -> str:
    moved = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or os.environ.get("PI_CODING_AGENT_DIR")
    return moved or "~/.pi/agent"


def find(path: str, problems: list[Problem]) -> list[Unit]:
    inner = (f"{path}/sessions", f"{path}/agent/sessions")
    folder = next(filter(os.path.isdir, inner), path)
    found = files.walk(folder, problems, sparing=_NO_SESSIONS)
    return [Unit([file]) for file in found if file.endswith(".jsonl") or file == path]


def _id_in_name(path: str) -> str:
    name = ntpath.basename(path).removesuffix(".jsonl")  # the path may be from Windows
    return values.scrub(name.partition("_")[2] or name)


def _header(path: str, problems: list[Problem]) -> Entry | None:
    """None if the file has no message. One whose header is damaged gets an empty one."""
    header: Entry = {}
    damage: list[Problem] = []
    for _, entry in files.jsonl(path, Entry, damage):
        if entry.get("type") == "session":
            header = header or entry
        elif messages.of_entry(entry, "", ""):
            return header or {"timestamp": entry.get("timestamp")}
    problems += damage
    return None


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    path = unit.files[0]
    header = _header(path, problems)
    if header is None:  # its messages may be of a kind that is new
        events = Transcript(path, "", files.modified(path), [], is_fork=False).events()
        yield from (event for event in events if isinstance(event, Unknown))
        return
    name = foreign.text(header, "id") or _id_in_name(path)
    at = times.when(header.get("timestamp"), files.modified(path))
    original = foreign.text(header, "parentSession") or foreign.text(header, "branchedFrom")
    transcript = Transcript(path, name, at, problems, is_fork=bool(original))
    yield SourceSession(
        ref=ExternalRef(PROTOCOL, name),
        cwd=foreign.text(header, "cwd") or "/unknown",
        at=at,
        agent=PROTOCOL,
        forked_from=ExternalRef(PROTOCOL, _id_in_name(original)) if original else None,
        events=transcript.events,
        resume=transcript.resume,
    )


SOURCE = Source(default_path, find, read)
