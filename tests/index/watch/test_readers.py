"""Readers while a watcher runs."""

import random
import signal

import pytest

import namzu_store
from tests.logs import Log
from tests.support import python, run


@pytest.mark.slow
def test_with_a_watcher_a_new_reader_sees_all_that_came_before_it(home, reader, monkeypatch):
    monkeypatch.setattr("namzu_store.index.keeper._ANSWER_WITHIN", 30)
    rng, logs = random.Random(1), [Log(home)]
    with reader.watch():
        for _ in range(60):
            logs.append(Log(home, f"p.{rng.randrange(9)}", parent=rng.choice([None, *logs[-3:]])))
            rng.choice(logs).add("iteration_started")
            with namzu_store.open(home) as fresh:
                assert fresh._home.index._ask_watcher()
                listed = fresh._home.index.peek(
                    lambda db: dict(db.execute("select id, records from sessions"))
                )
            assert listed == {log.id: log.seq for log in logs}


def test_a_watcher_that_does_not_answer_is_not_waited_for(home):
    log = Log(home)
    watcher = python("store.watch(); print('up'); time.sleep(600)", home)
    try:
        watcher.stdout.readline()
        watcher.send_signal(signal.SIGSTOP)
        log.turn("while it slept")
        assert "while it slept" in run(home, "ls").stdout
    finally:
        watcher.kill()
        watcher.communicate()
