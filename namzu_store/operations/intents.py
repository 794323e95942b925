"""Changes to many files at once. The intent file commits one; whoever finds it finishes it."""

import os
from collections.abc import Callable
from contextlib import suppress

import msgspec

from namzu_store import values
from namzu_store.engine.home import Home
from namzu_store.errors import DamagedDataError
from namzu_store.format import ids
from namzu_store.format.chain import Head
from namzu_store.log import disk, layout, locks
from namzu_store.model import Workspace


class Swap(msgspec.Struct):
    """If the log holds `head`, the successors of the `others` take their places too."""

    log: str
    head: Head
    others: list[str]


class Intent(msgspec.Struct, omit_defaults=True):
    """Paths are relative to the home, except those of bundles."""

    delete: list[str] = []
    imported: list[str] = []
    """The ids of those among them that an import would bring back."""
    bundles: list[str] = []
    workspaces: list[Workspace] = []
    detach: tuple[str, str] | None = None
    """(parent, child)"""
    move: tuple[str, str] | None = None
    """(from slug, to slug)"""
    swap: Swap | None = None
    described: list[tuple[str, str]] = []
    """(parent, child), for each log that stays and may hold a deleted child's description"""
    tenant_id: str | None = None
    """Whose the deleted sessions are."""
    projects: list[str] | None = None
    """The slugs of a tenant that is deleted."""

    def add(self, other: "Intent") -> None:
        """Take in another delete."""
        for name in self.__struct_fields__:
            if isinstance(listed := getattr(self, name), list):
                listed += getattr(other, name)


Steps = Callable[[Intent], None]
"""Makes the change, but for its workspaces. Every step can be done twice."""


def carry_out(home: Home, intent: Intent, steps: Steps) -> None:
    """Call under the home's exclusive lock, and `dispose_of_workspaces` after it."""
    path = layout.home_intent(home.path)
    try:
        with disk.reporting("write", path):
            disk.make_folders(os.path.dirname(path))
            with disk.staged(path, [values.dumps(intent)]) as staged:
                disk.link(staged, path)
        finish(home, steps)
    except Exception:
        raise
    except BaseException:  # Ctrl-C must not leave a part to be seen
        finish(home, steps)
        raise


def finish(home: Home, steps: Steps) -> None:
    path = layout.home_intent(home.path)
    with disk.reporting("finish the change recorded in", path):
        intent = _read(path)
        if intent is None:
            return
        steps(intent)
        if intent.workspaces:
            folder = layout.disposals(home.path)
            disk.make_folders(folder)
            disk.move(path, f"{folder}/{ids.new_id()}")
        else:
            disk.remove(path, durable=True)
        disk.remove_if_empty(os.path.dirname(path))


def pending(home: Home) -> Intent | None:
    return _read(layout.home_intent(home.path))


def put(home: Home, intent: Intent | None) -> None:
    """For a change that something else commits. Call under the home's exclusive lock."""
    path = layout.home_intent(home.path)
    if intent is None:
        disk.remove(path, durable=True)
    else:
        disk.make_folders(os.path.dirname(path))
        disk.replace(path, [values.dumps(intent)])


def _read(path: str) -> Intent | None:
    try:
        return msgspec.json.decode(disk.read(path, values.MAX_BODY), type=Intent)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise DamagedDataError(f"{path} cannot be read ({error}); remove it", path=path) from None


def dispose_of_workspaces(home: Home) -> None:
    """Those of finished deletes. A driver may take minutes, so this runs under no lock of ours."""
    folder = layout.disposals(home.path)
    with disk.reporting("dispose of the workspaces listed in", folder):
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            path = f"{folder}/{name}"
            with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                try:
                    intent = _read(path) if locks.try_lock(file.fileno()) else None
                    for workspace in intent.workspaces if intent else ():
                        home.workspaces.dispose_if_known(workspace)
                    if intent:
                        disk.remove(path, durable=True)
                finally:
                    locks.unlock(file.fileno())
