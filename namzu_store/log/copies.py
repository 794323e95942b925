"""Which of several files of one session is the one that counts."""

from namzu_store import lazy
from namzu_store.log import disk, layout


def rank(*, cold: bool, records: int, path: str) -> tuple[bool, int, str]:
    """The lowest wins: a log before a tombstone, then the longest, then the first by path."""
    return cold, -records, path


def best(paths: list[str]) -> str:
    """The copy that wins, judged from the files and not from the index."""
    return paths[0] if len(paths) == 1 else min(paths, key=_rank_of_file)


def _rank_of_file(path: str) -> tuple[bool, int, str]:
    digests = lazy.module("namzu_store.log.digests")  # few sessions have copies
    records = 0
    with disk.unless_unreadable():
        records = digests.of(path).state.head.seq
    return rank(cold=path.endswith(layout.TOMBSTONE), records=records, path=path)
