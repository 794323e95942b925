"""The sources that a home is to keep importing from. They are a setting, not a fact."""

import os

import msgspec

from namzu_store import values
from namzu_store.api.queries import scope_of
from namzu_store.api.view import View
from namzu_store.dialects.sources import AGENTS, Program
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.log import disk, layout


def _read(scope: Scope) -> list[tuple[Program, str]]:
    path = layout.remembered_sources(scope.home.path, scope.tenant.id)
    with disk.reporting("read", path):
        try:
            with open(path, "rb") as file:
                return msgspec.json.decode(file.read(), type=list[tuple[Program, str]])
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidInputError(f"{path} is not valid ({error}); remove it") from None


def remembered_sources(store: View) -> list[tuple[Program, str]]:
    """List each source and path that was imported with `remember`.

    Args:
        store: A store, or a tenant's view of one. Each has its own list.
    """
    return _read(scope_of(store))


def update(scope: Scope, source: str, place: str, *, remember: bool) -> None:
    """A bundle and the older layout do not grow, so they are never remembered."""
    known = _read(scope)
    others = [pair for pair in known if pair != (source, place)]
    is_wanted = remember and source in AGENTS and values.scrub(place) == place
    if is_wanted == (len(others) == len(known)):
        path = layout.remembered_sources(scope.home.path, scope.tenant.id)
        disk.make_folder(os.path.dirname(path))
        disk.replace(path, [values.dumps([*others, *[(source, place)] * is_wanted])])
