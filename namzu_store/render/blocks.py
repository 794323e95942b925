"""Arranges a transcript's entries for a page: each call with its result, under its turn."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from namzu_store.dialects.sources import PROGRAMS
from namzu_store.model import Entry, Session, TurnInfo

_LOOK_AHEAD = 200


class Part(NamedTuple):
    """An entry, and its number among those of its line."""

    entry: Entry
    number: int


class Block(Struct):
    """A part, or else the head of a turn, or else only a child. Blocks sort by `place`."""

    place: tuple[int, int]
    part: Part | None = None
    result: Part | None = None
    turn: TurnInfo | None = None
    children: list[Session] = []


def parts_of(entries: Iterable[Entry]) -> Iterator[Part]:
    for _, line in groupby(entries, attrgetter("seq")):
        yield from (Part(entry, number) for number, entry in enumerate(line))


def paired(entries: Iterable[Entry]) -> Iterator[Block]:
    """A result that comes long after its call stands alone, so that little is held back."""
    held: deque[Block] = deque()
    waiting: dict[str | None, Block] = {}
    for part in parts_of(entries):
        entry = part.entry
        if entry.kind == "tool_result" and entry.call_id in waiting:
            waiting.pop(entry.call_id).result = part
            continue
        held.append(Block((entry.seq, part.number + 1), part))
        if entry.kind == "tool_call":
            waiting[entry.call_id] = held[-1]
        while held and (not waiting or len(held) > _LOOK_AHEAD):
            block = held.popleft()
            if block.part and waiting.get(block.part.entry.call_id) is block:
                del waiting[block.part.entry.call_id]
            yield block
    yield from held


def _is_placed_by_time(child: Session) -> bool:
    """An imported parent has no line for a spawn, and its source may name no call for it."""
    is_imported = any(ref.protocol in PROGRAMS for ref in child.refs)
    return is_imported and not (child.edge and child.edge.tool_call_id)


def _spawned_at(child: Session) -> str:
    return child.edge.spawned_at if child.edge else child.created_at


def arranged(
    entries: Iterable[Entry],
    turns: Sequence[TurnInfo],
    children: Sequence[Session],
    *,
    since: str = "",
    is_last: bool = True,
) -> Iterator[Block]:
    """Of a page, give the time of the entry before it as `since`, and whether it `is_last`."""
    heads, by_id = deque(turns), {child.id: child for child in children}
    by_call: dict[str | None, list[Session]] = {}
    for child in children:
        if child.edge and child.edge.tool_call_id:
            by_call.setdefault(child.edge.tool_call_id, []).append(child)
    timed = deque(c for c in children if _is_placed_by_time(c) and _spawned_at(c) >= since)
    linked: set[str | None] = set()
    seq = 0
    for block in paired(entries):
        assert block.part
        entry, seq = block.part.entry, block.part.entry.seq
        while timed and _spawned_at(timed[0]) < entry.ts:
            first = heads[0].seq if heads and heads[0].seq <= seq else seq
            yield Block((first, 0), children=[timed.popleft()])
        while heads and heads[0].seq <= seq:
            yield Block((heads[0].seq, 1), turn=heads.popleft())
        if entry.kind == "tool_call":
            block.children = by_call.get(entry.call_id, [])
            linked.update(child.id for child in block.children)
        elif entry.kind == "child" and entry.name in linked:
            continue
        elif entry.kind == "child" and entry.name in by_id:
            block.children = [by_id[entry.name]]
        yield block
    if is_last:
        yield from (Block((seq + 1, 0), children=[child]) for child in timed)
    yield from (Block((turn.seq, 1), turn=turn) for turn in heads)
