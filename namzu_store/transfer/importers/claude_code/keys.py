"""A quick look through a transcript for the ids that other files may have too."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from namzu_store.dialects import foreign
from namzu_store.transfer.importers import files

_UNIQUE_FROM = 32  # a shorter uuid is made up, and says nothing across files
_WORTH_WORKERS = 32 << 20  # the import would start them anyway
_FILES_A_JOB = 32


class _Message(Struct, gc=False):
    id: Any = None


class _Line(Struct, rename="camel", gc=False):
    type: Any = None
    uuid: str | None = None
    message: _Message | str | None = None
    forked_from: Any = None
    summary: Any = None
    leaf_uuid: Any = None


class Keys(Struct):
    calls: dict[str, None] = {}
    """In order."""
    said: set[str] = set()
    """The uuids of user lines."""
    answers: set[str] = set()
    """The uuids of assistant lines."""
    copied: set[str] = set()
    """The calls and user lines that are marked as another session's."""
    summaries: dict[str, str] = {}
    """By the uuid of the last line that they sum up."""


class Part(NamedTuple):
    """The end of a file."""

    path: str
    since: files.Position
    size: int


def keys_of_each(parts: list[Part]) -> Iterator[Keys | None]:
    """In order, and None for a file that cannot be read."""
    numbered = list(enumerate(parts))
    is_much = sum(part.size for part in parts) > _WORTH_WORKERS
    step = _FILES_A_JOB if is_much else len(parts) or 1
    jobs = [numbered[start : start + step] for start in range(0, len(parts), step)]
    early: dict[int, Keys | None] = {}
    wanted = 0
    for number, keys in files.fan_out(_work, jobs):
        early[number] = keys
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1


def _work(job: list[tuple[int, Part]]) -> Iterator[tuple[int, Keys | None]]:
    for number, part in job:
        keys = None
        with files.unless_unreadable():
            keys = keys_of(part.path, part.since)
        yield number, keys


def keys_of(path: str, since: files.Position = files.START) -> Keys:
    keys = Keys()
    for line in files.skim(path, _Line, since):
        uuid = line.uuid if line.uuid and len(line.uuid) >= _UNIQUE_FROM else None
        if line.type == "assistant" and isinstance(line.message, _Message):
            if key := foreign.text(line.message.id) or uuid:
                keys.calls[key] = None
            keys.answers.add(uuid or "")
        elif line.type == "user" and (key := uuid):
            keys.said.add(key)
        else:
            if line.type == "summary" and (leaf := foreign.text(line.leaf_uuid)):
                keys.summaries[leaf] = foreign.text(line.summary) or ""
            continue
        if key and line.forked_from:
            keys.copied.add(key)
    return keys
