"""Text, tables and JSON for a terminal or a pipe."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence

import click

from namzu_store import values
from namzu_store.model import Problem

SHORT_ID = 8
_NARROWEST = 12
# Controls, line separators, and the marks that reorder text on screen.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_COLOURS = {
    "active": "green",
    "failed": "red",
    "interrupted": "yellow",
    "awaiting_hitl": "cyan",
    "awaiting_merge": "cyan",
    "locked": "cyan",
}


def harmless(text: str) -> str:
    """Text that cannot drive a terminal."""
    if text.isprintable():
        return text
    text = values.scrub(text).replace("\r\n", "\n")
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def flat(text: str) -> str:
    return harmless(text).replace("\n", " ").replace("\t", " ")


def styled(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    if not (text and (colour or bold or dim) and sys.stdout.isatty()) or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg=colour, bold=bold or None, dim=dim or None)


def columns() -> int | None:
    """None in a pipe, where nothing is cut."""
    if not sys.stdout.isatty():
        return None
    import shutil

    return shutil.get_terminal_size().columns


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def clipped(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    kept = text[: max(room - 1, 0)]
    while kept and width(kept) >= room:
        kept = kept[:-1]
    return kept + "…"


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> None:
    """On a narrow terminal the `optional` columns go first, and then the widest are cut."""
    lines = [[flat("" if cell is None else str(cell)) for cell in row] for row in (headers, *rows)]
    sizes = {n: max(width(line[n]) for line in lines) for n in range(len(headers))}
    if room := columns():
        _fit(sizes, room, [headers.index(name) for name in optional if name in headers])
    for number, line in enumerate(lines):
        cells = []
        for n, size in sizes.items():
            text = clipped(line[n], size)
            gap = " " * (size - width(text))
            colour = _COLOURS.get(line[n]) if headers[n] == "STATUS" else None
            text = styled(text, colour, bold=number == 0)
            cells.append(gap + text if headers[n] in right else text + gap)
        sys.stdout.write("  ".join(cells).rstrip() + "\n")


def _fit(sizes: dict[int, int], room: int, optional: list[int]) -> None:
    def needed(longest: int) -> int:
        return sum(min(size, longest) + 2 for size in sizes.values()) - 2

    while optional and needed(3 * _NARROWEST) > room:
        del sizes[optional.pop(0)]
    while len(sizes) > 1 and needed(_NARROWEST) > room:
        sizes.popitem()
    longest = next((n for n in range(room, 0, -1) if needed(n) <= room), 1)
    sizes.update((n, min(size, longest)) for n, size in sizes.items())


def print_json(value: object) -> None:
    text = values.dumps(value).decode()
    if not text.isascii() or "\x7f" in text:
        text = re.sub(_UNSAFE, lambda found: f"\\u{ord(found[0]):04x}", text)
    sys.stdout.buffer.write(text.encode() + b"\n")


def say(text: str) -> None:
    sys.stdout.write(harmless(text) + "\n")


def note(text: str) -> None:
    sys.stderr.write(harmless(text) + "\n")


def describe(problem: Problem) -> str:
    line = f":{problem.seq}" if problem.seq else ""
    return flat(f"{problem.log_path}{line}: {problem.kind}: {problem.detail}")


def warn_of(problems: Sequence[Problem], most: int = 20) -> None:
    for problem in problems[:most]:
        note(f"warning: {describe(problem)}")
    if len(problems) > most:
        note(f"warning: {len(problems) - most:,} more problems; `namzu-index verify` lists them")


def money(cost: float | None) -> str:
    return "?" if cost is None else f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def minute(ts: str) -> str:
    return ts[:16].replace("T", " ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
