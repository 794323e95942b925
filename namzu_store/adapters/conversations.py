"""What the adapters share: a conversation is a session that is opened for one call at a time."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from namzu_store import (
    Body,
    DataEntry,
    ExternalRef,
    NotFoundError,
    RefusedError,
    SessionWriter,
    View,
)
from namzu_store.dialects import text
from namzu_store.dialects.turns import TurnGrouper

T = TypeVar("T")

WAIT = 120.0


class Conversation:
    """A framework's state goes into data records, exactly; `mirror` adds readable messages."""

    def __init__(self, store: View, ref: ExternalRef, cwd: str | os.PathLike[str]) -> None:
        self._store, self._ref, self._cwd = store, ref, cwd
        self.id = store.id_for(ref)

    def _writer(self) -> SessionWriter:
        while True:
            with suppress(NotFoundError):
                return self._store.resume(self.id, wait=WAIT, brief=True)
            try:
                return self._store.create_session(
                    self._cwd, ref=self._ref, agent=self._ref.protocol
                )
            except RefusedError as error:
                if error.reason != "exists":
                    raise

    @contextmanager
    def writing(self) -> Iterator[SessionWriter]:
        """Waits for any other worker. All that is written in the block goes out in one sync."""
        with self._writer() as session, session.batch():
            yield session

    def data(self) -> Iterator[DataEntry]:
        """Newest first."""
        with suppress(NotFoundError):
            yield from self._store.data(self.id, self._ref.protocol)

    def values(self) -> Iterator[Any]:
        return (item.value for item in self.data())

    def add(self, session: SessionWriter, value: object) -> None:
        session.add_data(self._ref.protocol, value)

    def delete(self) -> None:
        self._store.delete(self.id, subtree=True, wait=WAIT)


def mirror(
    session: SessionWriter,
    bodies: Iterable[Body],
    model: str | None = None,
    is_prompt: Callable[[Body], bool] = text.is_prompt,
) -> list[str]:
    """Add messages as turns, and return their ids. What has no prompt continues the last turn."""
    turn, message_ids, grouper = None, [], TurnGrouper(prompted=True)
    for body in bodies:
        starts = grouper.starts_turn(is_prompt(body))
        if turn and not starts:
            message_ids.append(turn.add_message(body))
            continue
        if turn:
            turn.complete("")
        turn = session.turn(body, model=model or "unknown", continues=not starts)
        message_ids.append(turn.prompt_id)
    if turn:
        turn.complete("")
    return message_ids


async def to_the_end(change: Callable[[], T]) -> T:
    """Run a change in a thread. A cancelled caller hears of it only once the change is over,
    so that its next call cannot overtake this one."""
    running = asyncio.get_running_loop().run_in_executor(None, change)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        while not running.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        raise
