"""Makes an awaited method from a blocking one, with its signature and its docstring."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from namzu_store import awaiting

B = TypeVar("B", covariant=True)
S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")

Awaited = Coroutine[Any, Any, T]


class _Of(Protocol[B]):
    @property
    def blocking(self) -> B: ...

    def _in_order(self) -> AbstractAsyncContextManager[object]: ...


class Twin(Generic[B]):
    """Stands for a blocking object in an event loop."""

    def __init__(self, blocking: B) -> None:
        self._blocking = blocking

    @property
    def blocking(self) -> B:
        """The same object with the blocking API, for threads and for what takes only that."""
        return self._blocking

    def _in_order(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()


def reads(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[_Of[S], P], Awaited[T]]:
    @wraps(method)
    async def awaited(self: _Of[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await awaiting.read(partial(method, self.blocking, *args, **kwargs))

    return awaited


def iterates(
    method: Callable[Concatenate[S, P], Iterator[T]],
) -> Callable[Concatenate[_Of[S], P], AsyncIterator[T]]:
    @wraps(method)
    def iterated(self: _Of[S], /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        return awaiting.iterate(partial(method, self.blocking, *args, **kwargs))

    return iterated


def changes(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[_Of[S], P], Awaited[T]]:
    return opens(method, lambda _, result: result)


def opens(
    method: Callable[Concatenate[S, P], T],
    wrap: Callable[[Any, T], R],
    undo: Callable[[T], object] | None = None,
) -> Callable[Concatenate[_Of[S], P], Awaited[R]]:
    """`wrap` makes the result's twin. `undo` ends a result whose caller was cancelled."""

    @wraps(method)
    async def awaited(self: _Of[S], /, *args: P.args, **kwargs: P.kwargs) -> R:
        call = awaiting.repeatable(method, self.blocking, *args, **kwargs)
        async with self._in_order():
            return wrap(self, await awaiting.change(call, undo))

    return awaited
