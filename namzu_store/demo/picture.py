"""A small bar chart as a PNG, so that a made-up message can have an image."""

import base64
import struct
import zlib

_BAR, _HEIGHT = 24, 110
_PAPER, _INK, _RED = b"\xf6\xf7\xfa", b"\x98\xa0\xad", b"\xd9\x45\x4b"


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def bar_chart(heights: list[int]) -> str:
    """In base64. Bars over half of the height are red."""

    def bar(height: int, y: int) -> bytes:
        colour = _PAPER if not 8 < y <= 8 + height else _RED if height > _HEIGHT / 2 else _INK
        return _PAPER * 4 + colour * (_BAR - 8) + _PAPER * 4

    rows = (b"\0" + b"".join(bar(height, y) for height in heights) for y in range(_HEIGHT, 0, -1))
    head = struct.pack(">IIBBBBB", _BAR * len(heights), _HEIGHT, 8, 2, 0, 0, 0)
    chunks = (b"IHDR", head), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(_chunk(*c) for c in chunks)).decode()
