"""Checks on what callers give the adapters."""

import json
import os
from typing import Any, cast

from namzu_store import InvalidInputError, View, aio
from namzu_store.dialects.bodies import json_of


def require(given: object, kind: type[Any], name: str) -> None:
    if not isinstance(given, kind):
        raise InvalidInputError(f"{name} must be of type {kind.__name__}, not {given!r:.60}")


def require_home(store: object, cwd: object) -> View:
    """Returns the blocking view."""
    view: Any = store.blocking if isinstance(store, aio.View) else store
    require(view, View, "store")
    if not isinstance(cwd, str | os.PathLike | None):
        raise InvalidInputError(f"cwd must be a path, not {cwd!r:.60}")
    return cast(View, view)


def json_objects(given: object, name: str) -> list[dict[str, Any]]:
    """A copy through JSON, as the frameworks' own stores make one."""
    try:
        copy = json.loads(json.dumps(given, allow_nan=False, default=json_of))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{name} cannot be stored as JSON: {error}") from None
    if not (isinstance(copy, list) and all(isinstance(item, dict) for item in copy)):
        raise InvalidInputError(f"{name} must be a list of dicts, not {given!r:.60}")
    return copy
