"""Warns where the SDK's terminal app deletes old sessions from a home."""

import glob
import os
import re
from functools import cache

from namzu_store.errors import warn
from namzu_store.log import disk, layout

_DEFAULT_DAYS = 30
_LONG_ENOUGH = 3650  # the sweep has no off switch, and this is what the app itself advises
_SETTING = re.compile(rb"""^["']?cleanupPeriodDays["']? *:\s*(\d{1,15})\s*(#|$)""", re.MULTILINE)


def _period(home: str) -> int | None:
    """The days after which an idle session is deleted, or None if there is nothing to fear."""
    try:
        found = _SETTING.search(disk.read(f"{home}/{layout.SDK_SETTINGS}", 1 << 20))
    except OSError:  # settings that we cannot read are no reason to keep quiet
        found = None
    if found and int(found[1]):
        return int(found[1]) if int(found[1]) < _LONG_ENOUGH else None
    return _DEFAULT_DAYS if os.path.exists(f"{home}/{layout.SDK_LAST_SWEEP}") else None


def _warn(home: str, days: int) -> None:
    warn(
        f"Namzu's terminal app deletes sessions in {home} that are idle for {days} days, imported "
        f"ones too. To keep them, set `cleanupPeriodDays: {_LONG_ENOUGH}` in "
        f"{home}/{layout.SDK_SETTINGS}, or use a home of your own."
    )


_warn_once = cache(_warn)


def warn_on_import(home: str) -> None:
    """Once in a process: a source that is followed is imported every few seconds."""
    if days := _period(home):
        _warn_once(home, days)


def warn_on_verify(home: str) -> None:
    """Also of children in a folder with no log beside it, which the sweep takes for litter."""
    if not (days := _period(home)):
        return
    _warn(home, days)
    tombstones = f"{layout.project_folder(glob.escape(home), '*')}/*{layout.TOMBSTONE}"
    for tombstone in sorted(glob.glob(tombstones)):
        folder = layout.session_folder(tombstone)
        has_children = glob.glob(f"{glob.escape(folder)}/{layout.SUBAGENTS}/*")
        if has_children and not os.path.exists(layout.log_of(tombstone)):
            warn(
                f"The app will also delete {folder}, which holds the children of an archived "
                f"session. To move them out of its way, restore session {os.path.basename(folder)} "
                "and archive it again."
            )
