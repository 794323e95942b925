"""The lease on a session, which the SDK honours too."""

import json
import time

import pytest

from namzu_store import ClosedError, SessionBusyError
from namzu_store.log import lease
from tests.support import chat, contents, eventually, say


def sdk_lease(store, id, fence, holder="the-sdk", seconds=300):
    body = {"holder": holder, "expiresAt": int((time.time() + seconds) * 1000)}
    (store.files(id).folder / f"lease.{fence}.json").write_text(json.dumps(body))


def test_the_sdks_lease_is_honoured_until_it_expires(store):
    id = chat(store)
    sdk_lease(store, id, 40)
    for refused in (store.resume, store.delete, store.repair):
        with pytest.raises(SessionBusyError, match="the-sdk"):
            refused(id)
    sdk_lease(store, id, 40, seconds=0.2)
    with store.resume(id, wait=30) as session:
        session.add_message("mine")
        assert json.loads(store.files(id).lease.read_text())["fence"] == 41
    assert list(store.records(id))[-1].data["gen"] == 41
    assert sorted(file.name for file in store.files(id).folder.glob("*lease*")) == [
        "lease.40.json", "lease.41.json", "lease.42.json", "lease.json",
    ]  # fmt: skip


def test_a_writer_that_lost_its_lease_appends_nothing(store):
    with store.create_session() as session:
        session.add_message("before")
        sdk_lease(store, session.id, 2)
        with pytest.raises(SessionBusyError, match="the-sdk"):
            session.add_message("after")
        with pytest.raises(ClosedError):
            session.add_message("after")
    assert contents(store.messages(session.id)) == ["before"]


def test_a_writer_that_idles_past_its_term_keeps_its_session(store, monkeypatch):
    monkeypatch.setattr(lease, "TERM", 2.5)
    with store.create_session() as session, session.turn("long think") as turn:
        file = store.files(session.id).folder / "lease.1.json"
        first = json.loads(file.read_text())["expiresAt"]
        eventually(lambda: time.time() * 1000 > first)
        eventually(lambda: store.get(session.id).status == "active")
        turn.add_message(say("still here"))


def test_a_dead_writer_under_another_host_name_is_not_waited_for(store):
    with store.create_session() as session:
        session.turn("go")
    folder = store.files(session.id).folder
    lease = {"holder": "namzu-store@container-1:7", "expiresAt": (time.time() + 300) * 1000}
    (folder / "lease.2.json").unlink()
    (folder / "lease.1.json").write_text(json.dumps(lease))
    assert store.get(session.id).status == "interrupted"
    store.resume(session.id).close()


def test_a_claim_is_not_taken_from_a_file_that_has_changed(store):
    first, second = chat(store), chat(store)
    with store.resume(first):
        sdk_lease(store, first, lease.top(str(store.files(first).folder)).fence)
        with store.resume(second):
            assert not lease.top(str(store.files(second).folder)).is_foreign
            assert lease.live_fence(str(store.files(second).log))


def test_the_copy_for_people_covers_a_longer_one_and_follows_no_link(store, tmp_path):
    copy = store.files(id := chat(store)).lease
    copy.write_text("x" * 1000)
    store.resume(id).close()
    assert json.loads(copy.read_text())["holder"] == "released"
    (other := tmp_path / "other").write_text("mine")
    copy.unlink()
    copy.symlink_to(other)
    store.resume(id).close()
    assert other.read_text() == "mine"
