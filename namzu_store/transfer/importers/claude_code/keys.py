"""A quick look through a transcript for the ids that other files may have too."""

from typing import Any

from msgspec import Struct

from namzu_store.dialects import foreign
from namzu_store.transfer.importers import files

_UNIQUE_FROM = 32  # a shorter uuid is made up, and says nothing across files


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
