"""Questions that the rows answer."""

from typing import TYPE_CHECKING

from namzu_store import lazy

if TYPE_CHECKING:
    from namzu_store.index.query import exact, hits, search, sql, stats, turns

    __all__ = ["exact", "hits", "search", "sql", "stats", "turns"]
else:
    __getattr__ = lazy.submodules(__name__)
