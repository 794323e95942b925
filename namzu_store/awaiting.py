"""Runs blocking calls for an event loop. No thread is held by a wait, and none is left halfway."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from namzu_store import waiting
from namzu_store.waiting import Idle, Stream, TryAgain

T = TypeVar("T")

_THREADS = 32
_READ_AHEAD_SECONDS = 0.002


@cache
def _pool() -> ThreadPoolExecutor:
    """Not the loop's, which is small and which the program needs too."""
    return ThreadPoolExecutor(_THREADS, "namzu")


_lines: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()
os.register_at_fork(after_in_child=_pool.cache_clear)


_blocks: ContextVar[tuple[object, ...]] = ContextVar("blocks", default=())
_open_blocks: dict[object, tuple[object, ThreadPoolExecutor]] = {}  # a task may outlive its block


def _held() -> list[tuple[object, ThreadPoolExecutor]]:
    return [found for block in _blocks.get() if (found := _open_blocks.get(block))]


def is_holding(what: object) -> bool:
    return any(held is what for held, _ in _held())


@contextmanager
def on_one_thread(holding: object) -> Iterator[None]:
    """For a block that holds a thread's lock: all of its calls run in that thread, in order."""
    block, outer = object(), _held()
    _blocks.set((*filter(_open_blocks.get, _blocks.get()), block))
    try:
        _open_blocks[block] = holding, outer[0][1] if outer else ThreadPoolExecutor(1, "namzu")
        yield
    finally:
        del _open_blocks[block]  # the thread ends with the last block that has it


def _start(call: Callable[[], T]) -> asyncio.Future[T]:
    threads = next((thread for _, thread in _held()), None) or _pool()
    return asyncio.get_running_loop().run_in_executor(threads, copy_context().run, call)


async def read(call: Callable[[], T]) -> T:
    """For a call that changes nothing, so that a cancelled caller need not wait for it."""
    return await _start(call)


async def _outlast(running: asyncio.Future[Any]) -> bool:
    """Wait however often the task is cancelled, and return whether the call went well."""
    while not running.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([running])
    return running.exception() is None


async def to_the_end(call: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """A cancelled caller hears of it once the call is over, so its next one cannot overtake it.

    `undo` then gets the result that the caller never will.
    """
    running = _start(call)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        if await _outlast(running) and undo:
            await _outlast(_start(partial(undo, running.result())))
        raise


def repeatable(function: Callable[..., T], /, *args: object, **kwargs: object) -> Callable[[], T]:
    """A call for `change`. An iterator could not be given twice."""

    def kept(given: object) -> object:
        return list(given) if isinstance(given, Iterator) else given

    return partial(function, *map(kept, args), **{name: kept(x) for name, x in kwargs.items()})


async def change(call: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """As `to_the_end`, but where the call would wait for a session, it is made again later."""
    began, unfinished = time.monotonic(), dict[Hashable, Any]()

    def attempt() -> T:
        waiting.unfinished.set(unfinished)
        waiting.repeatable_since.set(began)
        return call()

    wait: TryAgain | None = None
    while True:
        async with _first_in_line(wait):
            pause = waiting.FIRST_PAUSE
            while True:
                try:
                    return await to_the_end(attempt, undo)
                except TryAgain as found:
                    is_same = wait is not None and wait.what == found.what
                    wait = found.with_traceback(None)
                if not is_same:
                    break
                await asyncio.sleep(pause)
                pause = min(pause * 2, waiting.LONGEST_PAUSE)


@asynccontextmanager
async def _first_in_line(wait: TryAgain | None) -> AsyncIterator[None]:
    """Of a loop's tasks that wait for one thing, only the first keeps trying."""
    line, is_first = None, False
    if wait:
        line = _lines.setdefault((asyncio.get_running_loop(), wait.what), asyncio.Lock())
    try:
        if wait and line:
            with suppress(TimeoutError):  # the next attempt says who has it
                async with asyncio.timeout(wait.deadline - time.monotonic()):
                    is_first = await line.acquire()
        yield
    finally:
        if line and is_first:
            line.release()


async def idle(wait: Idle) -> None:
    for pause in wait.pauses():
        await asyncio.sleep(pause)


def _some(steps: Iterator[T | Idle], taken: list[T | Idle]) -> bool:
    """Take what comes within a moment, and return whether there is more."""
    enough_at = time.monotonic() + _READ_AHEAD_SECONDS
    for step in steps:
        taken.append(step)
        if isinstance(step, Idle) or time.monotonic() > enough_at:
            return True
    return False


async def iterate(make: Callable[[], Iterator[T]]) -> AsyncIterator[T]:
    """Between its items it holds no thread."""
    made = await read(make)
    steps: Iterator[T | Idle] = made.steps if isinstance(made, Stream) else made
    has_more = True
    while has_more:
        taken: list[T | Idle] = []
        failure = None
        try:
            has_more = await read(partial(_some, steps, taken))
        except Exception as error:  # what came before it is still given
            failure = error
        for step in taken:
            if isinstance(step, Idle):
                await idle(step)
            else:
                yield step
        if failure:
            raise failure
