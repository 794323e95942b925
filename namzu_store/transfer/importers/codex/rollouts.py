"""The lines of one rollout, in any release's form, and what its first lines say of it."""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from namzu_store import lazy, values
from namzu_store.dialects import foreign, text, times
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.codex import folders, kinds

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_CWD = re.compile(r"<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)")


class Line(Struct, gc=False):
    """`end` is the offset after it and the number of the next line."""

    type: str
    payload: dict[str, Any]
    timestamp: Any
    ordinal: float | None
    end: tuple[int, int]

    @property
    def kind(self) -> str | None:
        return foreign.text(self.payload, "type")


class Base(NamedTuple):
    """The place in another rollout up to which that one's lines are this one's history."""

    rollout: str
    ordinal: float | None
    offset: int

    def excludes(self, line: Line) -> bool:
        """Ordinals are asked first, since they outlast a change of line ends."""
        if self.ordinal is not None and line.ordinal is not None:
            return line.ordinal >= self.ordinal
        return line.end[0] > self.offset


class Rollout(Struct, kw_only=True):
    """`original` is the thread that it was forked from, also for a sub-agent."""

    path: str
    id: str
    thread: str
    at: str
    written_at: str
    cwd: str | None
    spawner: str | None
    nickname: str | None
    original: str | None
    base: Base | None
    first_own_ordinal: int
    has_messages: bool


def lines(
    path: str, problems: list[Problem], since: files.Position = files.START
) -> Iterator[Line]:
    if not folders.is_compressed(path):
        yield from map(_line, files.records(path, dict[str, Any], problems, since))
        return
    zstd = lazy.module(_ZSTD)
    try:
        yield from map(_line, files.records(path, dict[str, Any], problems, opener=zstd.open))
    except (zstd.ZstdError, EOFError) as error:
        files.report(problems, path, None, f"it cannot be unpacked to its end: {error}")


def _line(record: files.Record[dict[str, Any]]) -> Line:
    given = record.value
    kind, payload = foreign.text(given, "type"), given.get("payload")
    if "payload" not in given:  # the oldest rollouts have no envelope
        if kind in kinds.ITEMS:
            kind, payload = "response_item", given
        elif kind is None and "id" in given and "timestamp" in given:
            kind, payload = "session_meta", given
        elif kind is None:
            kind, payload = foreign.text(given, "record_type"), given
    if not isinstance(payload, dict):
        kind, payload = f"{kind} with no payload", {}
    ordinal = foreign.number(given["ordinal"]) if "ordinal" in given else None
    return Line(kind or "no type", payload, given.get("timestamp"), ordinal, record.end)


def describe(path: str, problems: list[Problem]) -> Rollout | None:
    """Reads up to the first message. None if the file is no rollout."""
    metas, first, is_empty = list[Line](), None, True
    met: list[Problem] = []
    for line in lines(path, met):
        is_empty = False
        if line.type == "session_meta" and len(metas) < 2:
            metas.append(line)
        elif line.type in kinds.MESSAGE_LINES:
            first = line
            break
    if first is None:  # so nothing will read the file again
        problems += met
    if opening := metas[0] if metas else first:
        return _rollout(path, opening, metas, first)
    if not is_empty:
        files.report(problems, path, None, "it has no session_meta and no response_item")
    return None


def _rollout(path: str, opening: Line, metas: list[Line], first: Line | None) -> Rollout:
    meta = metas[0].payload if metas else {}
    stem = os.path.basename(path).removesuffix(".zst")[-42:-6]
    thread = foreign.text(meta, "id") or values.scrub(stem)
    written_at = times.when(opening.timestamp, files.modified(path))
    named_thread, named_rollout = folders.ids_in(path) or (thread, thread)
    # An early fork names its original only by the `session_meta` that it copied.
    copied = foreign.text(metas[1].payload, "id") if metas[1:] else None
    spawned = foreign.text(meta, "source", "subagent", "thread_spawn", "parent_thread_id")
    return Rollout(
        path=path,
        id=thread if named_rollout == named_thread else named_rollout,
        thread=thread,
        at=times.when(meta.get("timestamp"), written_at),
        written_at=written_at,
        cwd=foreign.text(meta, "cwd") or (_cwd_in(first) if first else None),
        spawner=spawned or foreign.text(meta, "parent_thread_id"),
        nickname=foreign.text(meta, "agent_nickname"),
        original=foreign.text(meta, "forked_from_id") or (copied if copied != thread else None),
        base=_base(meta.get("history_base")),
        first_own_ordinal=foreign.count(meta, "subagent_history_start_ordinal"),
        has_messages=first is not None,
    )


def _cwd_in(message: Line) -> str | None:
    found = _CWD.search(text.words(message.payload.get("content")))
    return values.scrub(found[1].strip()[:4000]) if found else None


def _base(given: Any) -> Base | None:
    rollout = foreign.text(given, "thread_id")  # a rollout's id, despite its name
    if rollout is None:
        return None
    ordinal = foreign.number(given.get("end_ordinal_exclusive"))
    return Base(rollout, ordinal, foreign.count(given, "end_byte_offset"))
