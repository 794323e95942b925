"""Session stores for agent frameworks, and what it takes to write one.

Each framework's module needs its extra and is imported on use.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from namzu_store import awaiting
from namzu_store.api.conversations import Change, Conversation, ReadableMessage

__all__ = ["Change", "Conversation", "ReadableMessage", "awaited"]

P = ParamSpec("P")
T = TypeVar("T")


async def awaited(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a blocking function that uses conversations, without blocking the event loop.

    A wait for a busy session holds no thread: if the function has written nothing yet, it is
    called again later. A cancelled task hears of that once the call is over.

    Args:
        function: The function.
        *args: Its arguments.
        **kwargs: Its named arguments.
    """
    return await awaiting.change(awaiting.repeatable(function, *args, **kwargs))
