"""Waiting for a session, or for more of a log, holds no thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from namzu_store import DamagedDataError, ExternalRef, SessionBusyError, awaiting
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession
from namzu_store.operations import redact
from tests.support import chat, say

REF = ExternalRef("web", "c1")
KEY = {"project_key": "p", "session_id": "c1"}
THREAD = {"configurable": {"thread_id": "c1", "checkpoint_id": "1"}}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """So that a wait that held it would stop everything."""
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(awaiting, "_pool", lambda: pool)
        yield


def run(main):
    async def guarded():
        async with asyncio.timeout(100):
            return await main

    return asyncio.run(guarded())


async def started(*calls):
    tasks = [asyncio.create_task(call) for call in calls]
    await asyncio.sleep(0)
    return tasks


async def say_in_turn(store, text):
    async with await store.get_or_create(REF, wait=100) as session:
        await session.add_message(text)


def test_waiters_stall_nobody_and_each_gets_its_turn(store, aio):
    async def main():
        async with await aio.get_or_create(REF):
            waiters = await started(*(say_in_turn(aio, str(n)) for n in range(40)))
            await say_in_turn(aio.for_tenant("other"), "hi")
            assert not any(waiter.done() for waiter in waiters)
        await asyncio.gather(*waiters)

    run(main())
    said = [int(body["content"]) for body in store.messages(store.id_for(REF))]
    assert sorted(said) == list(range(40))


WAITS = {
    "resume": lambda store, id: store.resume(id, wait=100),
    "delete": lambda store, id: store.delete(id, wait=100),
    "handoff": lambda store, id: store.delegation.handoff(id, "x", expected_version=0),
    "link": lambda store, id: store.delegation.link(id, chat(store.blocking)),
}


@pytest.mark.parametrize("name", WAITS)
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_each_call_that_waits(store, reader, aio, name, is_cancelled):
    async def main():
        with reader.create_session() as holder:
            (waiter,) = await started(WAITS[name](aio, holder.id))
            for _ in range(3):
                await aio.sessions()
            assert not waiter.done()
            if is_cancelled:
                waiter.cancel()
                await asyncio.wait([waiter])
                assert waiter.cancelled() and store.get(holder.id).records == 1
                return
        assert await waiter

    run(main())


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_redaction_waits_without_searching_again(store, aio, monkeypatch, is_cancelled):
    free, looked, look = chat(store, "zq7Wx9kL"), [], redact.look
    monkeypatch.setattr(redact, "look", lambda *given: looked.append(given[2].id) or look(*given))

    async def main():
        with store.create_session() as busy:
            busy.add_message("zq7Wx9kL")
            (waiter,) = await started(aio.redact("zq7Wx9kL", wait=100))
            for _ in range(20):
                await aio.sessions()
            assert not waiter.done() and sorted(looked) == sorted([free, busy.id])
            if is_cancelled:
                waiter.cancel()
                await asyncio.wait([waiter])
                assert waiter.cancelled()
                return
        report = await waiter
        assert (report.sessions, report.places, len(looked)) == ((free, busy.id), 2, 3)

    run(main())


def test_a_wait_in_line_ends_on_time_and_names_the_holder(aio):
    async def main():
        async with await aio.get_or_create(REF) as session:
            (first,) = await started(say_in_turn(aio, "patient"))
            with pytest.raises(SessionBusyError, match=session.id):
                await aio.resume(session.id, wait=0.05)
        await first

    run(main())


ADAPTERS = {
    "openai": lambda store: NamzuSession("c1", store).add_items([say("hi")]),
    "langgraph": lambda store: NamzuSaver(store).aput_writes(THREAD, iter([("c", 1)]), "task"),
    "claude": lambda store: NamzuSessionStore(store).append(KEY, [{"type": "note"}]),
}


@pytest.mark.parametrize("name", ADAPTERS)
def test_adapters_wait_without_a_thread(store, reader, aio, name):
    async def main():
        await ADAPTERS[name](aio)
        (session,) = await aio.sessions()
        with reader.resume(session.id):
            waiters = await started(*(ADAPTERS[name](aio) for _ in range(6)))
            await ADAPTERS[name](aio.for_tenant("other"))
            assert not any(waiter.done() for waiter in waiters)
        await asyncio.gather(*waiters)
        return list(store.data(session.id, session.agent))

    written = run(main())
    assert len(written) == 7 and all(entry.value.get("writes", True) for entry in written)


def test_a_call_that_has_written_is_not_made_again(store, reader):
    first, second = chat(store), chat(store)

    async def main():
        holder, loop = reader.resume(second), asyncio.get_running_loop()

        def write_both():
            with store.resume(first) as session:
                session.add_data("once", 1)
            loop.call_soon_threadsafe(loop.call_later, 0.05, holder.close)
            store.resume(second, wait=100).close()

        await awaiting.change(write_both)

    run(main())
    assert len(list(store.data(first, "once"))) == 1


def test_followers_hold_no_thread_and_end_with_the_store(aio):
    async def texts(id, heard):
        found = []
        async for entry in aio.transcript(id, follow=True):
            found.append(entry.text)
            heard.put_nowait(None)
        return found

    async def main():
        heard = asyncio.Queue()
        async with await aio.create_session() as session:
            followers = await started(*(texts(session.id, heard) for _ in range(60)))
            for text in ("one", "two"):
                await session.add_message(text)
                for _ in followers:
                    await heard.get()
            for follower in followers[:53]:
                follower.cancel()
        assert [r.seq async for r in aio.follow(session.id, 2, timeout=0.05)][:2] == [2, 3]
        await aio.close()
        return await asyncio.gather(*followers[53:])

    assert run(main()) == [["one", "two"]] * 7


def test_a_stream_gives_what_came_before_its_error(reader, home):
    id = chat(reader)
    with reader.files(id).log.open("a") as log:
        log.write("not a record\n")
    seen = []

    async def main():
        async for record in awaiting.iterate(lambda: reader.records(id)):
            seen.append(record.seq)

    with pytest.raises(DamagedDataError):
        run(main())
    assert seen[:2] == [1, 2]


def test_calls_keep_their_order_and_a_batch_keeps_others_out(store, aio):
    async def main():
        async with await aio.create_session() as session, await aio.create_session() as other:
            await asyncio.gather(*(session.add_message(str(n)) for n in range(20)))
            go = asyncio.Event()

            async def outsider():
                await go.wait()
                await session.add_message("outside")

            (outside,) = await started(outsider())
            async with session.batch(), other.batch(), session.batch():
                go.set()
                await asyncio.gather(session.add_message("in"), other.add_message("too"))
                assert (await aio.messages(session.id))[-1]["content"] == "in"
                await session.add_message("last")
                late = asyncio.create_task(asyncio.wait([outside]))
            await late
        return session.id

    said = [body["content"] for body in store.messages(run(main()))]
    assert said == [*map(str, range(20)), "in", "last", "outside"]
