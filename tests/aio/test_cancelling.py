"""A cancelled task leaves no session locked and no turn open."""

import asyncio
import itertools
import threading
from contextlib import suppress

import anyio
import pytest

from namzu_store import ExternalRef
from namzu_store.log import disk
from tests.support import say

REF = ExternalRef("web", "c1")


async def chat(store):
    async with await store.get_or_create(REF) as session:
        async with await session.turn("Hello") as turn:
            async with session.batch():
                await turn.add_message(say("one"))
                await turn.add_usage(prompt_tokens=1)
            async with await turn.spawn("help") as child:
                await child.add_message("below")
        await session.add_message("an implicit turn")


def assert_at_rest(store):
    for session in store.sessions(None, children=True):
        store.resume(session.id).close()
        assert session.status == "idle"
        assert {turn.status for turn in store.turns(session.id)} <= {"completed", "cancelled"}
        assert session.edge is None or session.edge.status == "idle"


class Syncs:
    """Holds up the nth sync of a file until the loop has run `then`."""

    def __init__(self, monkeypatch):
        self._real, self._left = disk.sync, -1
        monkeypatch.setattr(disk, "sync", self._sync)

    def at(self, nth, then):
        self._left, self._then, self._loop = nth, then, asyncio.get_running_loop()

    def _sync(self, fd):
        self._left -= 1
        if self._left == -1:
            done = threading.Event()
            self._loop.call_soon_threadsafe(lambda: (self._then(), done.set()))
            done.wait()
        self._real(fd)


@pytest.mark.parametrize("how", ["once", "again and again"])
def test_cancelling_during_each_write(store, aio, monkeypatch, how):
    syncs = Syncs(monkeypatch)

    async def once(nth):
        task = asyncio.create_task(chat(aio))
        syncs.at(nth, task.cancel)
        with suppress(asyncio.CancelledError):
            await task
        return task.cancelled()

    async def again_and_again(nth):  # as Starlette does
        with anyio.CancelScope() as scope:
            syncs.at(nth, scope.cancel)
            await chat(aio)
        return scope.cancel_called

    for nth in itertools.count():
        was_cancelled = asyncio.run((once if how == "once" else again_and_again)(nth))
        syncs._left = -1
        assert_at_rest(store)
        if not was_cancelled:
            break
    assert nth > 5 and "cancelled" in {turn.status for turn in store.turns(store.id_for(REF))}


def test_a_timeout_cancels_the_turn_and_keeps_what_was_said(store, aio):
    async def main():
        async with await aio.get_or_create(REF) as session:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as limit, await session.turn("Hello") as turn:
                    await turn.add_message(say("half an ans"))
                    limit.reschedule(0)
                    await asyncio.Event().wait()
            await session.add_message("Again")

    asyncio.run(main())
    id = store.id_for(REF)
    assert [turn.status for turn in store.turns(id)] == ["cancelled", "completed"]
    assert [body["content"] for body in store.messages(id)] == ["Hello", "half an ans", "Again"]


def test_closing_a_streams_generator_cancels_its_turn(store, aio):
    async def stream():
        async with await aio.get_or_create(REF) as session, await session.turn("Hello"):
            yield "a word"

    async def main():
        words = stream()
        await anext(words)
        await words.aclose()

    asyncio.run(main())
    assert [turn.status for turn in store.turns(store.id_for(REF))] == ["cancelled"]
    assert_at_rest(store)


def test_the_blocking_writer_in_an_async_block_is_cancelled_too(store):
    async def main():
        async with store.get_or_create(REF) as session, session.turn("Hello"):
            asyncio.current_task().cancel()
            await session.add_message_async(say("kept"))

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert [turn.status for turn in store.turns(store.id_for(REF))] == ["cancelled"]
    assert len(store.messages(store.id_for(REF))) == 2


def test_an_error_still_fails_the_turn(store, aio):
    async def main():
        async with await aio.get_or_create(REF) as session, await session.turn("Hello"):
            raise KeyError("model")

    with pytest.raises(KeyError):
        asyncio.run(main())
    assert store.find(REF).status == "failed"
