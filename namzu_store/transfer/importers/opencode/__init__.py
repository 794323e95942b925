"""OpenCode's history: a SQLite database, or the tree of JSON files that earlier releases wrote."""

import os
import re
from collections.abc import Iterator

import msgspec

from namzu_store.dialects import foreign, times
from namzu_store.errors import InvalidInputError
from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files, snapshots
from namzu_store.transfer.importers.events import Event, Found, Parent, SourceSession
from namzu_store.transfer.importers.opencode import conversation, database, tree
from namzu_store.transfer.importers.opencode.rows import Place, Session
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

NAME = "opencode"


def _default_path() -> str:
    data = os.path.join(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "opencode")
    named = os.environ.get("OPENCODE_DB")
    return os.path.join(data, named) if named and named != ":memory:" else data


def _databases(folder: str) -> list[str]:
    """A build of another channel than the usual one has a database of its own."""
    with files.unless_unreadable():
        names = [name for name in os.listdir(folder) if re.fullmatch(r"opencode.*\.db", name)]
        return [os.path.join(folder, name) for name in sorted(names)]
    return []


def _find(path: str, problems: list[Problem]) -> list[Unit]:
    is_database = os.path.isfile(path) and not path.endswith(".json")
    units = [
        Unit(snapshots.files_of(file), list_parts=database.list_sessions)
        for file in ([path] if is_database else _databases(path))
    ]
    return units if is_database else units + tree.find(path, problems)


def _has_moved_on(unit: Unit, session_id: str) -> bool:
    """OpenCode copies sessions into a database and leaves the originals, which then go stale."""
    own, storage = unit.files[0], unit.hint
    others = [path for path in _databases(os.path.dirname(storage or own)) if path != own]
    changed_at = database.changed_at(own, session_id) if others and not storage else -1
    for path in others:
        try:
            if database.changed_at(path, session_id) > changed_at:
                return True
        except InvalidInputError:  # it is reported when its own sessions are listed
            continue
    return False


def _read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    assert unit.part
    if _has_moved_on(unit, unit.part.id):
        return
    path = unit.files[0]
    session = (
        tree.load(unit.hint, path, problems) if unit.hint else database.load(path, unit.part.id)
    )
    if session is None:
        return
    at = times.when(session.created, files.modified(path))

    def events() -> Iterator[Event]:
        session.entries = session.entries or database.entries(path, session.id, problems) or []
        return conversation.events(session, at)

    def resume(state: bytes) -> list[Event] | None:
        place, damage = msgspec.msgpack.decode(state, type=Place), list[Problem]()
        entries = database.entries(path, session.id, damage, place)
        if entries is None or damage:
            return None
        rest = msgspec.structs.replace(session, entries=entries)
        return conversation.events_after(place, rest, at)

    yield SourceSession(
        ref=ExternalRef(NAME, session.id),
        cwd=session.directory or "/unknown",
        at=at,
        events=events,
        resume=None if unit.hint else resume,
        agent=NAME,
        parent=_parent(session, at),
        forked_from=ExternalRef(NAME, session.forked_from) if session.forked_from else None,
    )


def _parent(session: Session, at: str) -> Parent | None:
    if session.parent_id in (None, session.id):
        return None
    task = re.sub(r" \(@\S+ subagent\)$", "", session.title)
    return Parent(
        ExternalRef(NAME, str(session.parent_id)),
        at,
        description=foreign.title(task) or None,
        tool_call_id=session.spawning_call,
    )


SOURCE = Source(_default_path, _find, _read)
