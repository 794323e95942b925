"""Which folders belong to one git checkout. It reads git's files, and runs nothing."""

import os

from namzu_store.log import disk

_LONGEST_PATH = 8192
_INSIDE = "/.claude/worktrees/"


def _line(path: str) -> str:
    with disk.unless_unreadable():
        return os.fsdecode(disk.read(path, _LONGEST_PATH)).strip().replace("\0", "")
    return ""


def _followed(folder: str, name: str, prefix: str = "") -> str | None:
    """Where a file of git's points, perhaps from its own folder."""
    line = _line(f"{folder}/{name}").removeprefix(prefix)
    return os.path.realpath(os.path.join(folder, line)) if line else None


def main_checkout(folder: str) -> str:
    """Of a subfolder or a worktree. A folder that is in no checkout, or is gone, is its own."""
    if not os.path.isdir(folder):
        return folder.partition(_INSIDE)[0]
    top = folder
    while not os.path.lexists(f"{top}/.git"):
        if top == os.path.dirname(top):
            return folder.partition(_INSIDE)[0]
        top = os.path.dirname(top)
    own = _followed(top, ".git", "gitdir: ")
    shared = own and _followed(own, "commondir")
    return shared.removesuffix("/.git") if shared else top


def folders(given: str) -> list[str]:
    """The main checkout, and then the other folders whose subfolders belong to it too."""
    main = main_checkout(os.path.realpath(given))
    found = [main, os.path.abspath(given), f"{main}.worktrees"]
    for listed in (f"{main}/.git/worktrees", f"{main}/worktrees"):  # the second, if it is bare
        with disk.unless_unreadable():
            # git lists a worktree that was deleted until it is pruned.
            links = (_followed(f"{listed}/{name}", "gitdir") for name in os.listdir(listed))
            found += [os.path.dirname(link) for link in links if link]
    return list(dict.fromkeys(found))
