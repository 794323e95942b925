"""Keeps out of an import what was redacted from an earlier one."""

from functools import lru_cache
from typing import TypeVar

from namzu_store import values
from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.needles import Needles
from namzu_store.engine.scope import Scope
from namzu_store.log import redactions

T = TypeVar("T")


class Screen:
    """A text that it has recognised once it also finds in other spellings, and cut short."""

    def __init__(self, scope: Scope) -> None:
        self._prints = redactions.read(scope.home.path, scope.tenant.id)
        self._texts: frozenset[str] = frozenset()

    def __call__(self, value: T, field: str = "") -> T:
        """A JSON value, as it may be stored."""
        if self._prints is None:
            return value
        data = values.dumps(value)
        self._texts = self._texts.union(self._prints.found_in(data))
        if not (self._texts and (needles := _needles(self._texts)).may_be_in(data)):
            return value
        eraser = Eraser(needles)
        erased: T = eraser.value(values.loads(data), field)
        return erased if eraser.marks else value

    def finds_in(self, data: bytes) -> bool:
        """For a cache, which can be left unwritten."""
        return self._prints is not None and any(self._prints.found_in(data))


_needles = lru_cache(maxsize=8)(Needles)
