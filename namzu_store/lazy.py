"""Loads modules on first use, so that a command starts with only what it needs."""

import os
import threading
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from namzu_store.errors import StorageError

# A child that is forked while another thread loads a module would wait for that module for ever.
_loading = threading.RLock()
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)


def module(name: str) -> ModuleType:
    try:
        with _loading:
            return import_module(name)
    except OSError as error:
        path = str(error.filename or name)
        raise StorageError(f"cannot load {path}: {error.strerror}", path=path) from error


def submodules(package: str) -> Callable[[str], ModuleType]:
    """A package's `__getattr__`, which makes `package.module` work without an import."""

    def load(name: str) -> ModuleType:
        try:
            return module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if error.name != f"{package}.{name}":
                raise
            raise AttributeError(f"module {package!r} has no attribute {name!r}") from None

    return load


class _Deferred:
    """Stands for a module that few commands need. `get_type_hints` finds it too."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        setattr(self, attribute, found := getattr(module(self._name), attribute))
        return found


if TYPE_CHECKING:
    import json as json
    import pathlib as pathlib
else:
    json, pathlib = _Deferred("json"), _Deferred("pathlib")
