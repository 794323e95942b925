"""Turns records into rows."""

from typing import TYPE_CHECKING

from namzu_store import lazy

if TYPE_CHECKING:
    from namzu_store.index.build import erase, pricing, sync

    __all__ = ["erase", "pricing", "sync"]
else:
    __getattr__ = lazy.submodules(__name__)
