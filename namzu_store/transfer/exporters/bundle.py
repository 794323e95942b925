"""Sessions with their children and side files, byte for byte, in one archive."""

import os
from collections.abc import Iterable

from namzu_store.api.queries import scope_of
from namzu_store.api.view import View
from namzu_store.errors import warn
from namzu_store.log import bundles, disk, layout
from namzu_store.transfer.screening import Screen

_OVERLAP = 16 << 10


def _look_through(path: str, screen: Screen, place: str) -> None:
    end = b""
    for chunk in disk.chunks(path):
        screen.passed((end + chunk).decode(errors="replace"), place)
        end = chunk[-_OVERLAP:]


def export(store: View, ids: Iterable[str] | None, target: str) -> list[str]:
    scope, screen, cold = scope_of(store), Screen(redact=False), 0
    home = scope.home.path
    if ids is None:
        store.refresh()
        listed = store.sessions(None, children=True, archived=True)
        sessions = [session for session in listed if not session.bundle]
        cold = len(listed) - len(sessions)
    else:
        sessions = [node.session for top in ids for node in store.tree(top)]
    logs = {s.id: scope.require(s.id).warm().path for s in sessions}
    folders = {layout.project_folder(home, session.project) for session in sessions}
    with disk.reporting("write", target):
        files = [f"{folder}/{layout.PROJECT_FILE}" for folder in sorted(folders)]
        files = [file for file in files if os.path.isfile(file)]
        for session_id, log in logs.items():
            for file in bundles.files_of(log):
                _look_through(file, screen, session_id)
                files.append(file)
        disk.replace(target, bundles.pack(home, files))
    screen.warn("a bundle is byte for byte, so to mask them export another format with --redact")
    if cold:
        counted = "1 session" if cold == 1 else f"{cold:,} sessions"
        warn(
            f"{target} leaves out {counted} in cold storage; restore and export again, or keep a "
            "copy of the cold storage folder with it"
        )
    return list(logs)
