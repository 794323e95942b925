"""Tells whether a `with` block is over, even if its `__exit__` never got to run.

Ctrl-C can strike at a function's first instruction, before any `try`. But the statement holds
its `__exit__` for just as long as the block lasts. So each `__exit__` carries a weak proxy of one
token, and the proxies are counted. Handing one out runs no Python code, which could be struck.
"""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from operator import methodcaller


class Block:
    """`owner` is the context manager, which sets `was_entered`."""

    def __init__(self, owner: object) -> None:
        self.was_entered = False
        self._owner, self._token = weakref.ref(owner), set[None]()
        self._until_asked = [self._token]

    def exits(self, end: Callable[[BaseException | None], None]) -> Callable[[], object]:
        """A function that hands out an `__exit__` at each call."""
        tokens = chain(map(list.pop, [self._until_asked]), repeat(self._token))
        proxies = map(weakref.proxy, tokens, repeat(id))  # with a callback, each is a new one
        return partial(next, map(partial, repeat(lambda *given: end(given[2])), proxies))

    @property
    def is_over(self) -> bool:
        if self._until_asked or weakref.getweakrefcount(self._token):
            return False
        return self.was_entered or self._owner() is None  # else a debugger only looked


class HandedOutExit(property):
    """An `__exit__` that comes from the object's `_hand_out_exit`."""

    def __init__(self) -> None:
        super().__init__(methodcaller("_hand_out_exit"))

    def __call__(self, owner: object, *details: object) -> None:
        """ExitStack takes it from the class."""
        self.__get__(owner)(*details)
