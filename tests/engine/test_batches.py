"""Many writes with one sync."""

import asyncio

import namzu_store
from tests.support import contents, say


def test_a_batch_takes_in_what_it_hands_to_threads_and_others_wait_for_it(store, monkeypatch):
    syncs, sync = [], namzu_store.log.disk.sync

    async def main(session):
        outsider = asyncio.create_task(session.add_message_async("outside"))
        with session.batch():
            await session.add_message_async("a")
            async with await asyncio.to_thread(session.turn, "b") as turn:
                await asyncio.gather(*(turn.add_message_async(say("c")) for _ in range(3)))
            await asyncio.to_thread(session.tag, "x")
            assert not syncs and not outsider.done()
        await outsider

    with store.create_session() as session:
        monkeypatch.setattr("namzu_store.log.disk.sync", lambda fd: syncs.append(sync(fd)))
        asyncio.run(asyncio.wait_for(main(session), 60))
        assert len(syncs) == 2
    assert contents(store.messages(session.id)) == ["a", "b", "c", "c", "c", "outside"]


def test_a_batch_is_one_sync_and_its_own_thread_sees_it(store, monkeypatch):
    syncs, sync = [], namzu_store.log.disk.sync
    with store.create_session() as session:
        monkeypatch.setattr("namzu_store.log.disk.sync", lambda fd: syncs.append(sync(fd)))
        with session.batch():
            for number in range(50):
                session.add_message(str(number))
            assert store.get(session.id).messages == len(store.messages(session.id)) == 50
        assert len(syncs) == 1
        session.add_message("alone")
        assert len(syncs) == 2
