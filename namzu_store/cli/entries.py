"""A transcript's entries as terminal text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from namzu_store import Entry, Excerpt
from namzu_store.cli.clock import minute
from namzu_store.cli.listings import SHORT_ID
from namzu_store.cli.terminal import styled
from namzu_store.render.text import clipped, flat, harmless
from namzu_store.render.tools import readable

MARK = ">>"
_TOOL_LINES, _TOOL_CHARACTERS = 12, 2000
_BRIEF_IN_A_PIPE = 300


class _Look(NamedTuple):
    label: str
    colour: str | None


_SPEAKERS = {
    "prompt": _Look("user", "cyan"),
    "answer": _Look("assistant", "green"),
    "reasoning": _Look("reasoning", None),
    "system": _Look("context", None),
    "compaction": _Look("compacted", "magenta"),
}


def _look(entry: Entry) -> _Look:
    label, colour = _look_of_kind(entry)
    is_marked = entry.abandoned and entry.kind != "notice"
    return _Look(f"{label} (dead branch)", None) if is_marked else _Look(label, colour)


def _look_of_kind(entry: Entry) -> _Look:
    if entry.kind == "compaction" and entry.name:
        return _Look(entry.name, "magenta")
    name = flat(entry.name or "tool")
    if entry.kind in ("tool_call", "tool_result"):
        arrow = "→" if entry.kind == "tool_call" else "←"
        failed = " failed" if entry.is_error else ""
        return _Look(f"{arrow} {name}{failed}", "red" if failed else "yellow")
    if entry.kind == "child":
        return _Look(f"↳ child {name[-SHORT_ID:]}:", "blue")
    aside = _Look("!!" if entry.kind == "damage" else "--", "red" if entry.is_error else None)
    return _SPEAKERS.get(entry.kind, aside)


def _indented(text: str) -> str:
    lines = harmless(text).rstrip("\n").split("\n") if text else []
    return "".join(f"  {line}\n" for line in lines)


def _shortened(text: str) -> str:
    start = "\n".join(text[:_TOOL_CHARACTERS].split("\n")[:_TOOL_LINES])
    left = len(text.rstrip()) - len(start)
    return f"{start}\n… {left:,} more characters (--full shows them)" if left > 0 else text


def _mark(is_marked: bool) -> str:
    return styled(MARK, "magenta", bold=True) + " " if is_marked else ""


def in_full(entries: Iterable[Entry], *, whole_tools: bool, marked: bool = False) -> Iterator[str]:
    mark = _mark(marked)
    for entry in entries:
        label, colour = _look(entry)
        if entry.kind in _SPEAKERS:
            when = styled(f"#{entry.seq} {flat(minute(entry.ts))}", dim=True)
            yield f"\n{mark}{styled(label, colour, bold=True)} {when}\n{_indented(entry.text)}"
        elif entry.kind in ("tool_call", "tool_result"):
            said = readable(entry)
            yield f"{mark}{styled(label, colour)} {styled(f'#{entry.seq}', dim=True)}\n"
            yield styled(_indented(said if whole_tools else _shortened(said)), dim=not marked)
        else:
            said = styled(f"{label} {flat(entry.text)}", colour, dim=not (colour or marked))
            yield f"{mark}{said}\n"


def in_brief(excerpt: Excerpt, room: int | None) -> Iterator[str]:
    """A line for each entry, cut to the room that there is."""
    for entry in (*excerpt.before, *excerpt.entries, *excerpt.after):
        label, colour = _look(entry)
        left = max((room or _BRIEF_IN_A_PIPE) - len(f"{MARK} #{entry.seq} {label} "), 10)
        said = clipped(flat(" ".join(readable(entry)[: 8 * left].split())), left)
        margin = _mark(entry.seq == excerpt.seq) or " " * (len(MARK) + 1)
        yield f"{margin}{styled(f'#{entry.seq}', dim=True)} {styled(label, colour)} {said}"
