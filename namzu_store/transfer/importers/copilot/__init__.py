"""GitHub Copilot CLI's sessions: `session-state/<id>/events.jsonl`, formerly `<id>.jsonl`."""

import os
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.dialects import foreign, times
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.copilot.children import Child
from namzu_store.transfer.importers.copilot.lines import Line
from namzu_store.transfer.importers.copilot.transcript import Transcript
from namzu_store.transfer.importers.events import Event, Found, Parent, SourceSession, Unknown
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit
from namzu_store.transfer.importers.turn_models import with_models

PROTOCOL = "copilot"
_EVENTS, _WORKSPACE = "events.jsonl", "workspace.yaml"
_NO_SESSIONS = ("checkpoints", "files", "research", "rewind-snapshots", "pkg", "logs")
_FORKED_FROM = re.compile(rb'"Forked from .*?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})')


def default_path() -> str:
    return os.environ.get("COPILOT_HOME") or "~/.copilot"


def find(path: str, problems: list[Problem]) -> list[Unit]:
    folder = f"{path}/session-state" if os.path.isdir(f"{path}/session-state") else path
    units = []
    for file in files.walk(folder, problems, sparing=_NO_SESSIONS):
        inside, name = os.path.split(file)
        if name == _EVENTS:
            units.append(Unit([file, *filter(os.path.isfile, [f"{inside}/{_WORKSPACE}"])]))
        elif file == path or (name.endswith(".jsonl") and inside == folder):
            units.append(Unit([file]))
    return units


def _opening(path: str, problems: list[Problem]) -> tuple[Line, Line] | None:
    """The `session.start`, or else the first line, and the first message. None if there is none."""
    start, damage = None, list[Problem]()
    for _, line in files.jsonl(path, Line, damage):
        start = line if start is None or line.type == "session.start" else start
        if line.type in ("user.message", "assistant.message"):
            return start, line
    problems += damage
    return None


def _workspace(unit: Unit, problems: list[Problem]) -> Any:
    for path in unit.files[1:]:
        try:
            with open(path, "rb") as file:
                return msgspec.yaml.decode(file.read(values.MAX_LINE))
        except (OSError, ValueError, RecursionError) as error:
            files.report(problems, path, None, f"it is not UTF-8 YAML: {error}")
    return None


def _original(path: str) -> ExternalRef | None:
    """Only a notice for the user names it, after the copied lines and any that those hold."""
    found = None
    with open(path, "rb") as file:
        for line in file:
            if b'"Forked from ' in line and b'"session.info"' in line:
                found = _FORKED_FROM.search(line) or found
    return ExternalRef(PROTOCOL, found[1].decode()) if found else None


def _has_only_copies(path: str, at: str) -> bool:
    """Until the notice follows them, copies would count as the fork's own."""
    lines = (line for line in files.skim(path, Line) if line.type != "session.start")
    return all(times.when(line.timestamp, "") < at for line in lines)


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    path = unit.files[0]
    opening = _opening(path, problems)
    if opening is None:  # its messages may be of a kind that is new
        yield from (Unknown(one.type) for _, one in files.jsonl(path, Line, []) if not one.is_known)
        return
    (start, first), workspace = opening, _workspace(unit, problems)
    in_path = os.path.basename(path.removesuffix(f"/{_EVENTS}")).removesuffix(".jsonl")
    name = foreign.text(start.data, "sessionId") or values.scrub(in_path)
    at = times.when(start.data.get("startTime"), times.when(start.timestamp, files.modified(path)))
    has_copies = times.when(first.timestamp, at) < at
    if has_copies and _has_only_copies(path, at):
        files.report(problems, path, None, "it is a fork that is not yet written whole")
        return
    original = _original(path) if has_copies else None
    own_from = at if original else ""
    title = foreign.text(workspace, "name") or foreign.text(workspace, "summary") or ""
    if original and title and workspace.get("user_named") is not True:
        title = ""  # it is the original's
    transcript = Transcript(path, name, at, own_from, title, problems)
    cwd = foreign.text(start.data, "context", "cwd") or foreign.text(workspace, "cwd")
    session = SourceSession(
        ref=ExternalRef(PROTOCOL, name),
        cwd=cwd or "/unknown",
        at=at,
        agent=PROTOCOL,
        branch=foreign.name(start.data, "context", "branch"),
        forked_from=original,
        events=transcript.events,
        resume=transcript.resume,
    )
    yield session
    for child in transcript.children:  # found while the main agent's events were taken
        if child.has_messages and child.at >= own_from:
            yield _sub_agent(session, name, child, path)


def _sub_agent(main: SourceSession, name: str, child: Child, path: str) -> SourceSession:
    def events() -> Iterator[Event]:
        return with_models(child.events(path, f"{name}/{child.id}", main.branch))

    parent = Parent(
        ExternalRef(PROTOCOL, f"{name}/{child.parent.id}") if child.parent else main.ref,
        child.at,
        status="failed" if child.has_failed else "idle",
        description=child.description,
        tool_call_id=child.tool_call_id,
    )
    return SourceSession(
        ref=ExternalRef(PROTOCOL, f"{name}/{child.id}"),
        cwd=main.cwd,
        at=child.at,
        agent=PROTOCOL,
        parent=parent,
        events=events,
    )


SOURCE = Source(default_path, find, read)
