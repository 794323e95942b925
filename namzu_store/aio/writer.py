"""A session's writer and its turns, awaited."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import Self, TypeVar

import namzu_store as plain
from namzu_store import awaiting
from namzu_store.aio.twins import Twin, changes, opens

W = TypeVar("W", bound=plain.SessionWriter | plain.Turn, covariant=True)


def call_off(opened: plain.SessionWriter | plain.Turn) -> None:
    opened.__exit__(asyncio.CancelledError, asyncio.CancelledError(), None)


def writer_of(_: object, opened: plain.SessionWriter) -> "SessionWriter":
    return SessionWriter(opened, asyncio.Lock())


def _turn_of(writer: "SessionWriter", started: plain.Turn) -> "Turn":
    return Turn(started, writer._order)  # noqa: SLF001


class _Writing(Twin[W]):
    def __init__(self, opened: W, order: asyncio.Lock) -> None:
        super().__init__(opened)
        self.id, self._order = opened.id, order

    def _in_order(self) -> AbstractAsyncContextManager[object]:
        return nullcontext() if awaiting.is_holding(self._order) else self._order

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # Not in order, since a second cancellation could take it out of the line.
        await awaiting.to_the_end(lambda: self.blocking.__exit__(kind, error, trace))


class SessionWriter(_Writing[plain.SessionWriter]):
    """`namzu_store.SessionWriter`, awaited. Tasks may share it, and its calls keep their order.

    Attributes:
        id: The session's id.
    """

    async def close(self) -> None:
        """Let go of the session. A turn that you started and did not end shows as interrupted."""
        await awaiting.to_the_end(self.blocking.close)

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[None]:
        """Make one write and one sync of all calls in an `async with` block.

        Tasks that are made inside the block join it, and others wait for its end.
        """
        block = self.blocking.batch()
        end = partial(block.__exit__, None, None, None)
        async with self._in_order():
            with awaiting.on_one_thread(self._order):
                await awaiting.to_the_end(block.__enter__, lambda _: end())
                try:
                    yield
                finally:
                    await awaiting.to_the_end(end)

    turn = opens(plain.SessionWriter.turn, _turn_of, call_off)
    resume_turn = opens(plain.SessionWriter.resume_turn, _turn_of, call_off)
    regenerate = opens(plain.SessionWriter.regenerate, _turn_of, call_off)
    spawn = opens(plain.SessionWriter.spawn, writer_of, call_off)
    abandon_turn = changes(plain.SessionWriter.abandon_turn)
    add_data = changes(plain.SessionWriter.add_data)
    add_message = changes(plain.SessionWriter.add_message)
    add_ref = changes(plain.SessionWriter.add_ref)
    add_usage = changes(plain.SessionWriter.add_usage)
    compact = changes(plain.SessionWriter.compact)
    prune_checkpoints = changes(plain.SessionWriter.prune_checkpoints)
    remove_ref = changes(plain.SessionWriter.remove_ref)
    rename = changes(plain.SessionWriter.rename)
    replace_message = changes(plain.SessionWriter.replace_message)
    resolve_decision = changes(plain.SessionWriter.resolve_decision)
    rewind = changes(plain.SessionWriter.rewind)
    set_archived = changes(plain.SessionWriter.set_archived)
    set_locked = changes(plain.SessionWriter.set_locked)
    set_metadata = changes(plain.SessionWriter.set_metadata)
    summarize = changes(plain.SessionWriter.summarize)
    tag = changes(plain.SessionWriter.tag)
    untag = changes(plain.SessionWriter.untag)


class Turn(_Writing[plain.Turn]):
    """`namzu_store.Turn`, awaited. Its `async with` block ends it as cancelled if the task is.

    Attributes:
        id: The turn's id.
    """

    @property
    def prompt_id(self) -> str:
        """The id of the turn's first message."""
        return self.blocking.prompt_id

    spawn = opens(plain.Turn.spawn, writer_of, call_off)
    add_message = changes(plain.Turn.add_message)
    add_usage = changes(plain.Turn.add_usage)
    cancel = changes(plain.Turn.cancel)
    checkpoint = changes(plain.Turn.checkpoint)
    complete = changes(plain.Turn.complete)
    fail = changes(plain.Turn.fail)
    pause = changes(plain.Turn.pause)
    tool_call = changes(plain.Turn.tool_call)
    tool_result = changes(plain.Turn.tool_result)
