"""Tables that fit the terminal."""

import sys
from collections.abc import Iterable, Sequence

from namzu_store.cli import terminal
from namzu_store.cli.terminal import styled
from namzu_store.render.text import clipped, flat, width

_NARROWEST = 12
_COLOURS = {
    "active": "green",
    "failed": "red",
    "interrupted": "yellow",
    "awaiting_hitl": "cyan",
    "awaiting_merge": "cyan",
    "locked": "cyan",
}


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Sequence[str] = (),
    optional: Sequence[str] = (),
    total: Sequence[object] | None = None,
) -> None:
    """On a narrow terminal the `optional` columns go first, and then the widest are cut."""
    rows = [*rows, total] if total else rows
    lines = [[flat("" if cell is None else str(cell)) for cell in row] for row in (headers, *rows)]
    sizes = {n: max(width(line[n]) for line in lines) for n in range(len(headers))}
    if room := terminal.columns():
        _fit(sizes, room, [headers.index(name) for name in optional if name in headers])
    for number, line in enumerate(lines):
        cells = []
        for n, size in sizes.items():
            text = clipped(line[n], size) if room else line[n]
            gap = " " * (size - width(text))
            colour = _COLOURS.get(line[n]) if headers[n] == "STATUS" else None
            text = styled(text, colour, bold=number in (0, len(lines) - 1 if total else 0))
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
