"""What the next writer does after one was killed."""

import random
import time

import pytest

from namzu_store import ExternalRef
from tests.format_checker import check_log
from tests.support import chat, output, python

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


@pytest.mark.slow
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


KILLED_WHILE_CREATING = """
import os
from namzu_store.log.appender import Appender
Appender.publish = lambda self: os._exit(0)
store.get_or_create(namzu_store.ExternalRef("web", "1"), "/work")
"""


def test_a_crash_while_a_reference_is_created_does_not_lock_it_out(store, home):
    output(python(KILLED_WHILE_CREATING, home))
    with store.get_or_create(ExternalRef("web", "1"), "/work") as session:
        session.add_message("hi")
    assert len(store.messages(session.id)) == 1
