"""Waiting for a busy session or for more of a log, in a thread or without one.

The rules are written once, for threads. What runs them for an event loop is handed each wait
instead: as `TryAgain` from a call, and as `Idle` from a stream.
"""

import sys
import time
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.0002, 0.01

repeatable_since: ContextVar[float | None] = ContextVar("repeatable_since", default=None)
"""When a call was first made, while it can be made again rather than wait."""

unfinished: ContextVar[dict[Hashable, Any] | None] = ContextVar("unfinished", default=None)
"""The work that earlier attempts at a call have left for the next one to go on with."""


class TryAgain(Exception):
    """The call can be made again, and would wait for `what` until `deadline`."""

    def __init__(self, what: str, deadline: float) -> None:
        self.what, self.deadline = what, deadline


def has_changed_something() -> None:
    """From here on the call cannot be made again, so it waits in its thread."""
    if repeatable_since.get() is not None:
        repeatable_since.set(None)


@contextmanager
def resuming(key: Hashable, start: Callable[[], T]) -> Iterator[T]:
    """Gives the state of some work: a new one, or that which `TryAgain` last took out of the block.

    So the work can wait after it has changed something. Its steps go in `without_retries`.
    """
    kept = unfinished.get()
    work: T = kept.pop(key) if kept and key in kept else start()
    try:
        yield work
    except TryAgain:
        if kept is not None:
            kept[key] = work
        raise


@contextmanager
def without_retries() -> Iterator[None]:
    """The block waits in its thread, and what it changes does not bind the waits after it."""
    token = repeatable_since.set(None)
    try:
        yield
    finally:
        repeatable_since.reset(token)


class Wait:
    """For something that another holds. A wait that `is_brief` always stays in its thread."""

    def __init__(self, what: str, seconds: float, *, is_brief: bool = False) -> None:
        since = None if is_brief else repeatable_since.get()
        self._what, self._is_brief, self._pause = what, is_brief, FIRST_PAUSE
        self._deadline = (time.monotonic() if since is None else since) + seconds

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._deadline

    def pause(self, what: str | None = None) -> None:
        if not self._is_brief and repeatable_since.get() is not None:
            raise TryAgain(what or self._what, self._deadline)
        time.sleep(self._pause)
        self._pause = min(self._pause * 1.5, LONGEST_PAUSE)


class Idle(NamedTuple):
    """A stream has nothing until `is_over`, which costs no more than a `stat`."""

    is_over: Callable[[], bool]

    def pauses(self) -> Iterator[float]:
        """They grow, so that many quiet streams cost little."""
        began = time.monotonic()
        while not self.is_over():
            yield min(max((time.monotonic() - began) / 50, 0.02), 0.1)


def until(has_news: Callable[[], bool], seconds: float | None) -> Idle:
    deadline = float("inf") if seconds is None else time.monotonic() + seconds
    return Idle(lambda: has_news() or time.monotonic() >= deadline)


class Stream(Generator[T, None, None]):
    """A generator that sleeps through the waits among its `steps`."""

    def __init__(self, steps: Generator[T | Idle, None, None]) -> None:
        self.steps = steps

    def send(self, value: None, /) -> T:
        while isinstance(step := next(self.steps), Idle):
            for pause in step.pauses():
                time.sleep(pause)
        return step

    def throw(self, *error: Any) -> T:
        return cast(T, self.steps.throw(*error))


def is_cancellation(error: BaseException | None) -> bool:
    """Whether work was called off: its task was cancelled, or its generator closed."""
    asyncio = sys.modules.get("asyncio")  # slow to load, and without it there are no tasks
    return isinstance(error, (GeneratorExit, getattr(asyncio, "CancelledError", GeneratorExit)))
