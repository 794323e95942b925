"""Tells whether a `with` block is over, even if its `__exit__` never got to run.

Ctrl-C can strike at a function's first instruction, before any `try`. But the statement holds
its `__exit__` for just as long as the block lasts, so a weak reference to that tells.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

Exit = TypeVar("Exit", bound=Callable[..., None])


class Block:
    def __init__(self) -> None:
        self._exit: weakref.ref[object] | None = None

    def held_by(self, exit: object) -> None:
        if self._exit is None or self.is_over:
            self._exit = weakref.ref(exit)

    @property
    def is_over(self) -> bool:
        return self._exit is not None and self._exit() is None


class _WatchedExit:
    def __init__(self, exit: Callable[..., None], block_of: Callable[[Any], Block]) -> None:
        self._exit, self._block_of = exit, block_of

    def __get__(self, owner: object, kind: object = None) -> Callable[..., None]:
        if owner is None:
            return self._exit
        bound = partial(self._exit, owner)
        self._block_of(owner).held_by(bound)
        return bound


def watched(block_of: Callable[[Any], Block]) -> Callable[[Exit], Exit]:
    """Decorates an `__exit__`. `block_of` gives the block of the object that it belongs to."""
    return lambda exit: cast(Any, _WatchedExit(exit, block_of))
