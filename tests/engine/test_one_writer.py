"""One writer a session, with real processes."""

import json
import random
import time

import pytest

from namzu_store import ClosedError, SessionBusyError
from namzu_store.log import lease
from tests.format_checker import check_log
from tests.support import chat, contents, eventually, output, python, say


def sdk_lease(store, id, fence, holder="the-sdk", seconds=300):
    body = {"holder": holder, "expiresAt": int((time.time() + seconds) * 1000)}
    (store.files(id).folder / f"lease.{fence}.json").write_text(json.dumps(body))


def test_a_second_writer_is_told_who_holds_the_session_or_waits(home, store):
    id = chat(store)
    holder = python(
        "s = store.resume(sys.argv[2]); print('in'); input(); s.close()", home, id, stdin=-1
    )
    holder.stdout.readline()
    with pytest.raises(SessionBusyError, match=str(holder.pid)) as error:
        store.resume(id)
    assert error.value.holder.endswith(f":{holder.pid}")
    print(file=holder.stdin, flush=True)
    with store.resume(id, wait=30), pytest.raises(SessionBusyError):
        store.resume(id)
    output(holder)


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


def test_a_writer_whose_log_was_replaced_acknowledges_nothing(store):
    with store.create_session() as session:
        log = store.files(session.id).log
        (copy := log.with_suffix(".new")).write_bytes(log.read_bytes())
        copy.rename(log)
        with pytest.raises(ClosedError, match="replaced"):
            session.add_message("into the void")


def test_a_writer_that_idles_past_its_term_keeps_its_session(store, monkeypatch):
    monkeypatch.setattr(lease, "TERM", 2.5)
    with store.create_session() as session, session.turn("long think") as turn:
        file = store.files(session.id).folder / "lease.1.json"
        first = json.loads(file.read_text())["expiresAt"]
        eventually(lambda: time.time() * 1000 > first)
        eventually(lambda: store.get(session.id).status == "active")
        turn.add_message(say("still here"))


KILLED_IN_A_TURN = """
session = store.create_session(); turn = session.turn("pay")
turn.tool_result(turn.tool_call("charge", call_id="c"), "charged"); turn.add_usage(prompt_tokens=9)
child = turn.spawn("helper"); print(session.id)
with open(store.files(session.id).log, "ab") as log:
    log.write(b'{"v":1,"type":"mess')
os.kill(os.getpid(), 9)
"""


def test_after_a_kill_the_next_writer_gets_in_and_may_resume_the_turn(home, store):
    id = python(KILLED_IN_A_TURN, home).communicate()[0].strip()
    assert store.get(id).status == "interrupted"
    assert list(store.replay.completed_tools(id)) == ["c"]
    with store.resume(id) as session:
        assert store.get(id).status == "interrupted"
        with session.resume_turn() as turn:
            assert store.get(id).status == "active"
            turn.add_usage(prompt_tokens=1)
    assert [(turn.status, turn.tokens) for turn in store.turns(id)] == [("completed", 10)]
    assert "log_repaired" in [record.type for record in store.records(id)]


def test_a_new_message_closes_an_interrupted_turn_and_its_dead_children(home, store):
    id = python(KILLED_IN_A_TURN, home).communicate()[0].strip()
    with store.resume(id) as session:
        session.add_message("again")
    assert [(turn.status, turn.tokens) for turn in store.turns(id)] == [
        ("failed", 9),
        ("completed", 0),
    ]
    assert [child.edge.status for child in store.children(id)] == ["failed"]


def test_writers_killed_at_random_moments_lose_nothing_acknowledged(home, store):
    rng, id, acknowledged = random.Random(5), chat(store), []
    code = """
session = store.resume(sys.argv[2])
for number in range(10**9):
    print(session.add_message("x" * (number * 7919 % 200_000)))
"""
    for _ in range(12):
        writer = python(code, home, id)
        acknowledged.append(writer.stdout.readline().strip())
        time.sleep(rng.random() * 0.02)
        writer.kill()
        acknowledged += [line.strip() for line in writer.stdout if line.endswith("\n")]
        writer.communicate()
    stored = [record.get("messageId") for record in check_log(store.files(id).log)]
    assert [message for message in stored if message in set(acknowledged)] == acknowledged


def test_eight_processes_contending_leave_one_unbroken_chain(home, store):
    code = """
for number in range(25):
    ref = namzu_store.ExternalRef("test", "shared")
    with store.get_or_create(ref, cwd=f"/race/{os.getpid() % 3}", wait=100) as session:
        session.add_message(f"{os.getpid()} {number}")
print(session.id)
"""
    (id,) = {output(process) for process in [python(code, home) for _ in range(8)]}
    assert len(set(contents(store.messages(id)))) == 200 and len(store.sessions()) == 1


def test_racing_creators_of_a_project_adopt_one_id(home, store):
    code = "input(); s = store.create_session('/new'); print(next(store.records(s.id)).data['projectId'])"
    racers = [python(code, home, stdin=-1) for _ in range(8)]
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert len({output(racer) for racer in racers}) == 1
