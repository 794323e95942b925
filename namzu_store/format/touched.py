"""The files that a session's tool calls read and edit."""

import posixpath
import re
from contextlib import suppress
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.dialects import touches
from namzu_store.dialects.touches import Touch

_KEPT = "$touches"


def of_call(name: str | None, arguments: Any, cwd: str | None) -> list[Touch]:
    """With whole paths, as far as the session's directory is known."""
    found = touches.of_call(name, arguments)
    if not found and type(arguments) is dict and _KEPT in arguments:
        with suppress(ValueError):
            found = msgspec.convert(arguments[_KEPT], list[Touch])
    return found and [Touch(_whole(path, cwd or ""), action) for path, action in found]


def kept_of(name: str | None, arguments: Any) -> dict[str, object]:
    """What a tombstone has in place of a call's arguments."""
    found = touches.of_call(name, arguments)
    return {_KEPT: found} if found else {}


def _whole(path: str, cwd: str) -> str:
    if not path.startswith(("/", "~")) and not _on_a_drive(path):
        path = posixpath.join(cwd, path)
    return posixpath.normpath(values.scrub(path.replace("\\", "/") if _on_a_drive(path) else path))


def _on_a_drive(path: str) -> bool:
    """A transcript may have been copied from Windows."""
    return re.match(r"[A-Za-z]:[\\/]", path) is not None
