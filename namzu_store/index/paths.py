"""How a file is found by the end of its path."""

import zlib


def name_of(path: str) -> int:
    """Stands for the last part of a path in the index."""
    return zlib.crc32(path.rpartition("/")[2].encode()) >> 1
