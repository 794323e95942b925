"""Every plain file below a folder, for what must miss none."""

import os
from collections.abc import Callable, Iterator

from namzu_store.log import layout


def files(folder: str, is_passed_over: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
    """Links are not followed."""
    pending = [folder]
    while pending:
        try:
            with os.scandir(pending.pop()) as found:
                entries = [entry for entry in found if not is_passed_over(entry.path)]
        except (FileNotFoundError, NotADirectoryError):
            continue
        pending += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        yield from (entry.path for entry in entries if entry.is_file(follow_symlinks=False))


def side_files(log: str) -> list[str]:
    """A session's own, and not its children's. Its annotations are a log, and have none."""
    if layout.annotated_id(log):
        return []
    found = list(files(layout.session_folder(log), layout.children_folder(log).__eq__))
    return found + [meta for meta in [layout.child_meta(log)] if os.path.isfile(meta)]
