"""Tells whether a `with` block is over, even if its `__exit__` never got to run.

Ctrl-C can strike at a function's first instruction, before any `try`. But the statement holds
its `__exit__` for just as long as the block lasts, so a weak reference to that tells. Handing it
out runs no Python code, which could be struck in turn.
"""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from operator import methodcaller

Exit = Callable[[object, BaseException | None, object], None]


def watch(exit: Exit) -> tuple[Callable[[], Exit], Callable[[], object]]:
    """A function that hands out `exit`, and one that gives None once the first taker is done."""
    first: list[Exit] = [partial(exit)]
    return partial(next, chain(map(list.pop, [first]), repeat(exit))), weakref.ref(first[0])


class HandedOutExit(property):
    """An `__exit__` that comes from the object's `_hand_out_exit`."""

    def __init__(self) -> None:
        super().__init__(methodcaller("_hand_out_exit"))

    def __call__(self, owner: object, *details: object) -> None:
        """ExitStack takes it from the class."""
        self.__get__(owner)(*details)
