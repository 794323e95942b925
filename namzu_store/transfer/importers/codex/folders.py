"""Finds the files of each thread, and its name, without opening a rollout.

They are `sessions/YYYY/MM/DD/rollout-<time>-<thread>[_<rollout>].jsonl[.zst]`, or the same names
in `archived_sessions/`. A thread's first rollout has the thread's id.
"""

import os
import re
import zlib
from typing import Any, NamedTuple

from namzu_store.dialects import foreign
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.source import Part, Unit

_FOLDERS = ("sessions", "archived_sessions")
_NAMES = "session_index.jsonl"
_NO_ROLLOUTS = (f"/{_NAMES}", "/history.jsonl")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FILE_NAME = re.compile(rf"({_UUID})(?:_({_UUID}))?\.jsonl(?:\.zst)?$")
_IN_A_HOME = re.compile(r"(.*)/(?:sessions(?:/\d+){0,3}|archived_sessions)(?:/rollout-[^/]*)?")


class Hint(NamedTuple):
    """A thread's name, and where other rollouts are, by their ids."""

    name: str
    paths: dict[str, str]


def default_path() -> str:
    return os.environ.get("CODEX_HOME") or "~/.codex"


def ids_in(path: str) -> tuple[str, str] | None:
    """The thread's id and the rollout's, if the file has the name that Codex gave it."""
    found = _FILE_NAME.search(path[-90:])
    return (found[1], found[2] or found[1]) if found else None


def is_compressed(path: str) -> bool:
    return path.endswith(".zst")


def find(path: str, problems: list[Problem]) -> list[Unit]:
    """A unit for each thread with a file at the path. Its others may be elsewhere."""
    asked = _rollouts(path, problems)
    inside = _IN_A_HOME.fullmatch(path)
    home = inside[1] if inside else path
    known = sorted({*asked, *_rollouts(home, [])}) if inside else asked
    sizes = {file: _size(file) for file in known}
    threads: dict[str, list[str]] = {}
    paths: dict[str, str] = {}
    # Of two copies, the first is read: a rollout only grows, and only once it is unpacked.
    for file in sorted(known, key=lambda file: (is_compressed(file), -sizes[file])):
        thread, rollout = ids_in(file) or (file, file)
        threads.setdefault(thread, []).append(file)
        paths.setdefault(rollout, file)
    names, units = _names(f"{home}/{_NAMES}", problems), []
    for thread in dict.fromkeys((ids_in(file) or [file])[0] for file in asked):
        own, name = threads[thread], names.get(thread, "")
        version = hash((zlib.crc32(name.encode()), *map(files.signature_of, own)))
        part = Part("thread", version, sum(sizes[file] for file in own))
        units.append(Unit(own, Hint(name, paths), part))
    return units


def _rollouts(path: str, problems: list[Problem]) -> list[str]:
    inner = [folder for name in _FOLDERS if os.path.isdir(folder := f"{path}/{name}")]
    return [
        file
        for folder in inner or [path]
        for file in files.walk(folder, problems)
        if file == path
        or (file.endswith((".jsonl", ".jsonl.zst")) and not file.endswith(_NO_ROLLOUTS))
    ]


def _size(path: str) -> int:
    with files.unless_unreadable():
        return os.path.getsize(path)
    return 0


def _names(path: str, problems: list[Problem]) -> dict[str, str]:
    """A rename adds a line, so the last one of a thread holds."""
    names = {}
    try:
        for _, entry in files.jsonl(path, dict[str, Any], problems) if os.path.isfile(path) else ():
            if thread := foreign.text(entry, "id"):
                names[thread] = foreign.text(entry, "thread_name") or ""
    except PermissionError as error:
        files.report(problems, path, None, error.strerror)
    return names
