"""One store among threads, forks and an event loop."""

import asyncio
import threading

import pytest

import namzu_store
from tests.support import contents, output, python, say

FORKS_WHILE_BUSY = """
import signal, threading
writer = store.create_session(); stop = threading.Event()
def work():
    while not stop.is_set():
        with writer.batch():
            writer.add_message("x"); writer.tag("t")
        store.create_session(thread="t").close(); store.sessions()
thread = threading.Thread(target=work); thread.start()
for _ in range(15):
    if not (child := os.fork()):
        signal.alarm(30)
        for call in (lambda: writer.add_message("y"), store.sessions, store.create_session):
            try:
                call()
            except namzu_store.ClosedError:
                pass
        store.close(); os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    time.sleep(0.003)
stop.set(); thread.join(); store.close(); print(writer.id)
"""


@pytest.mark.slow
def test_a_child_forked_while_another_thread_works_never_hangs(home, store):
    assert set(contents(store.messages(output(python(FORKS_WHILE_BUSY, home))))) == {"x"}


def test_threads_share_a_store_and_a_writer(store):
    def work(number):
        for count in range(20):
            session.add_message(say(f"{number}:{count}"))
            assert len(store.search(f'"{number} {count}"')) == 1
        done.append(number)

    done = []
    with store.create_session() as session:
        threads = [threading.Thread(target=work, args=(n,)) for n in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(done) == 6 and len(store.messages(session.id)) == 120


def test_the_event_loop_never_syncs(store, monkeypatch):
    threads, sync = set(), namzu_store.log.disk.sync
    monkeypatch.setattr(
        "namzu_store.log.disk.sync", lambda fd: (threads.add(threading.get_ident()), sync(fd))
    )

    async def main():
        async with await asyncio.to_thread(store.create_session) as session:
            await session.add_message_async("hello")
            async with await asyncio.to_thread(session.turn, "go") as turn:
                await asyncio.gather(*(turn.add_message_async(say(str(n))) for n in range(10)))
        return session.id

    assert len(store.messages(asyncio.run(main()))) == 12
    assert threads and threading.get_ident() not in threads


def test_a_store_opened_before_a_fork_works_and_its_writers_refuse(home, store):
    code = """
session = store.create_session(); session.add_message("before"); store.sessions()
if os.fork() == 0:
    try:
        session.add_message("from the child")
    except namzu_store.ClosedError:
        with store.create_session() as own:
            own.add_message("child")
        print(len(store.sessions())); store.close()
    os._exit(0)
os.wait(); session.add_message("after"); store.close(); print(session.id)
"""
    count, id = output(python(code, home)).split()
    assert (count, contents(store.messages(id))) == ("2", ["before", "after"])
