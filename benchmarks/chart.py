"""The table's timed rows with a peer and a target, as an SVG on a logarithmic scale."""

import math
from html import escape

_LEFT, _DECADE, _ROW, _LOWEST, _HIGHEST = 520, 62, 22, -5, 1


def _x(ratio):
    return _LEFT + (min(math.log10(max(ratio, 10**_LOWEST)), _HIGHEST) - _LOWEST) * _DECADE


def svg(rows):
    rows = [
        row
        for row in rows
        if row.theirs and row.target and row.unit == "s" and "times" not in row.work
    ]
    width, height = _x(10**_HIGHEST) + 30, _ROW * len(rows) + 60
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}"'
        ' font-family="sans-serif" font-size="11" fill="#24292f">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="18" font-size="13">Our time as a share of theirs. Left is faster;'
        " the tick is the target, and orange misses it.</text>",
    ]
    for power in range(_LOWEST, _HIGHEST + 1):
        x, label = _x(10**power), f"1/{10**-power:,}" if power < 0 else f"{10**power}"
        parts.append(f'<path d="M{x:.0f} 42V{height - 8}" stroke="{"#ddd" if power else "#555"}"/>')
        parts.append(f'<text x="{x:.0f}" y="38" text-anchor="middle">{label}</text>')
    for number, row in enumerate(rows):
        y, (left, right) = 50 + number * _ROW, sorted((_x(1), _x(row.ratio)))
        label = escape(f"{row.work} / {row.beside}".replace("`", ""))
        colour = "#0b62c4" if row.ratio <= row.target else "#d9730d"
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 11}" text-anchor="end">{label}</text>')
        size = f'width="{right - left + 1:.1f}" height="14"'
        parts.append(f'<rect x="{left:.1f}" y="{y}" {size} fill="{colour}"/>')
        parts.append(f'<path d="M{_x(row.target):.1f} {y - 2}v18" stroke="#000" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])
