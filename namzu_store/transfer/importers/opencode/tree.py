"""Reads sessions from `storage/`, where earlier releases kept a JSON file for each row.

They are `session/<project>/<session>.json`, `message/<session>/*.json` and `part/<message>/*.json`.
"""

import os

from namzu_store.dialects import foreign
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.opencode import rows
from namzu_store.transfer.importers.opencode.rows import LAST_MESSAGES, Entry, Row, Session
from namzu_store.transfer.importers.source import Part, Unit

_BYTES_A_MESSAGE = 8 << 10


def find(path: str, problems: list[Problem]) -> list[Unit]:
    """Each unit's hint is its `storage` folder."""
    for below in ("storage/session", "session"):
        if os.path.isdir(f"{path}/{below}"):
            path = f"{path}/{below}"
            break
    sessions = path
    for _ in range(2):  # from a project's folder, or a session's file
        if os.path.basename(sessions) != "session":
            sessions = os.path.dirname(sessions)
    if os.path.basename(sessions) != "session":
        return []
    storage = os.path.dirname(sessions)
    return [_unit(storage, file) for file in files.walk(path, problems) if file.endswith(".json")]


def _stem(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


def _listed(storage: str, kind: str, owner: str = "") -> list[str]:
    """The files of a session or a message, whose ids sort by time."""
    folder = os.path.join(storage, kind, os.path.basename(owner).replace("\0", ""))
    with files.unless_unreadable():
        names = sorted(name for name in os.listdir(folder) if name.endswith(".json"))
        return [os.path.join(folder, name) for name in names if not name.startswith("._")]
    return []


def _unit(storage: str, file: str) -> Unit:
    messages = _listed(storage, "message", _stem(file))
    last = messages[-LAST_MESSAGES:]
    parts = [part for message in last for part in _listed(storage, "part", _stem(message))]
    version = hash((len(messages), *map(files.signature_of, [file, *last, *parts])))
    return Unit([file], storage, Part(_stem(file), version, len(messages) * _BYTES_A_MESSAGE))


def _rows(paths: list[str], problems: list[Problem]) -> list[Row]:
    found = ((path, files.document(path, Row, problems)) for path in paths)
    return [row | {"id": foreign.text(row, "id") or _stem(path)} for path, row in found if row]


def load(storage: str, file: str, problems: list[Problem]) -> Session | None:
    info = next(iter(_rows([file], problems)), None)
    if info is None:
        return None
    session = Session(
        id=info["id"],
        parent_id=foreign.text(info, "parentID"),
        directory=foreign.text(info, "directory"),
        title=foreign.text(info, "title") or "",
        release=foreign.text(info, "version") or "",
        created=rows.milliseconds(info, "created"),
        revert=info.get("revert"),
    )
    # A tree that OpenCode has never migrated may have its parts in one folder.
    is_migrated = os.path.exists(f"{storage}/migration")
    loose = [] if is_migrated else _rows(_listed(storage, "part"), problems)
    for message in _rows(_listed(storage, "message", session.id), problems):
        parts = _rows(_listed(storage, "part", message["id"]), problems)
        parts += [part for part in loose if part.get("messageID") == message["id"]]
        session.entries.append(Entry(message["id"], message, parts))
    if not any(entry.parts for entry in session.entries):
        return None
    session.entries.sort(key=lambda entry: entry.created)
    if session.parent_id:
        session.spawning_call = _spawning_call(storage, session.parent_id, session)
    return session


def _spawning_call(storage: str, parent_id: str, child: Session) -> str | None:
    messages = _rows(_listed(storage, "message", parent_id), [])
    before = [row["id"] for row in messages if rows.milliseconds(row, "created") <= child.created]
    paths = [path for name in before[-LAST_MESSAGES:] for path in _listed(storage, "part", name)]
    return rows.spawning_call(_rows(paths, []), child.id)
