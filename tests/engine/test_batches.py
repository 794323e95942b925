"""Nothing waits for what will never come, or for what it has no need of."""

import asyncio
import json
import os
import threading
import time

import pytest

import namzu_store
from namzu_store import ExternalRef, Workspace, WorkspaceSpec, WorkspaceState
from tests.support import chat, contents, output, python, say


@pytest.mark.parametrize("in_a_turn", [True, False])
@pytest.mark.parametrize(("ending", "status"), [("resume", "idle"), ("abandon", "failed")])
def test_a_child_that_paused_ends_with_the_writer_that_ends_its_turn(
    store, in_a_turn, ending, status
):
    store.projects.configure("/work", max_width=1)
    with store.create_session("/work") as parent:
        spawner = parent.turn("go") if in_a_turn else parent
        for _ in range(2):
            with spawner.spawn("ask") as child:
                child.turn("work").pause("needs approval")
            with store.resume(child.id) as again:
                again.rename("still waiting")
            assert store.get(child.id).edge.status == "active"
            with store.resume(child.id) as again:
                again.resume_turn().complete() if ending == "resume" else again.abandon_turn()
            assert store.get(child.id).edge.status == status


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


class MeddlingDriver:
    """Each of its steps ends only once another thread has changed the home's structure."""

    def __init__(self, store):
        self._store, self.steps = store, []

    def _meddle(self, step):
        def change():
            self._store.delete(chat(self._store, ref=ExternalRef("other", step)))
            self.steps.append(step)

        thread = threading.Thread(target=change, daemon=True)
        thread.start()
        thread.join(20)
        assert not thread.is_alive(), f"{step} runs under the home's lock"

    def plan(self, request):
        self._meddle("plan")
        return Workspace("slow", f"{request.folder}/{request.label}")

    def create(self, workspace):
        self._meddle("create")

    def inspect(self, workspace):
        self._meddle("inspect")
        return WorkspaceState(False)

    def dispose(self, workspace):
        self._meddle("dispose")


def test_a_workspace_driver_holds_up_no_other_writer(store, tmp_path):
    driver, spec = MeddlingDriver(store), WorkspaceSpec("slow")
    store.register_workspace_driver("slow", driver)
    with store.create_session("/work", ref=ExternalRef("web", "1"), workspace=spec) as session:
        (child := session.spawn("child", workspace=spec)).close()
    store.delegation.handoff(session.id, "next", expected_version=0, workspace=spec)
    store.archive.put(child.id, tmp_path / "cold")
    store.delete(session.id, subtree=True)
    assert (driver.steps.count("create"), driver.steps.count("dispose")) == (3, 4)


@pytest.mark.parametrize("follow", ["follow", "transcript"])
def test_following_ends_when_the_store_is_closed(home, follow):
    with namzu_store.open(home) as store:
        id, seen = chat(store), []
        found = store.follow(id) if follow == "follow" else store.transcript(id, follow=True)
        thread = threading.Thread(target=lambda: seen.extend(found), daemon=True)
        thread.start()
    thread.join(20)
    assert seen and not thread.is_alive()


def test_a_dead_writer_under_another_host_name_is_not_waited_for(store):
    with store.create_session() as session:
        session.turn("go")
    folder = store.files(session.id).folder
    lease = {"holder": "namzu-store@container-1:7", "expiresAt": (time.time() + 300) * 1000}
    (folder / "lease.2.json").unlink()
    (folder / "lease.1.json").write_text(json.dumps(lease))
    assert store.get(session.id).status == "interrupted"
    store.resume(session.id).close()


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


@pytest.mark.parametrize("code", ["ENOTSUP", "EIO"])
def test_fsync_stands_in_only_where_there_is_no_full_sync(tmp_path, monkeypatch, code):
    import errno
    import fcntl

    def refuse(*_):
        raise OSError(getattr(errno, code), code)

    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", synced.append)
    if code == "EIO":
        with pytest.raises(OSError, match=code):
            namzu_store.log.disk.sync(7)
    else:
        namzu_store.log.disk.sync(7)
    assert synced == ([] if code == "EIO" else [7])
