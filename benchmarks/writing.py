"""Appends, beside the least that could be done."""

import json
import os

import apsw

import namzu_store
from benchmarks.measure import Row, agree, medians
from namzu_store.log.disk import sync

MESSAGE = {"role": "assistant", "content": "The import was missing, so the build failed. " * 9}


def appends(bench):
    folder, count = bench.scratch(), 200 * bench.runs
    with namzu_store.open(folder / "home") as store, store.create_session() as session:
        turn = session.turn("go")
        turn.add_message(MESSAGE)
        line = store.files(session.id).log.read_bytes().splitlines(keepends=True)[-1]
        record, fd = (
            json.loads(line),
            os.open(folder / "bare", os.O_WRONLY | os.O_CREAT | os.O_APPEND),
        )
        db = apsw.Connection(str(folder / "peer.sqlite"))
        db.execute(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (line)"
        ).fetchall()
        ours, bare, sqlite = medians(
            count,
            lambda: turn.add_message(MESSAGE),
            lambda: (os.write(fd, line), sync(fd)),
            lambda: db.execute("INSERT INTO t VALUES (?)", (line,)),
        )
        agree(len(store.messages(session.id)) - 2, db.execute("SELECT count(*) FROM t").get)
        yield Row("a synced append", "bare `write` and `fdatasync`", ours, bare, 1.3)
        yield Row("a synced append", "a SQLite insert, WAL, `synchronous=FULL`", ours, sqlite)

        def batched():
            with session.batch():
                for _ in range(1000):
                    turn.add_message(MESSAGE)

        def plain():
            for _ in range(1000):
                os.write(fd, json.dumps(record).encode() + b"\n")
            sync(fd)

        yield Row(
            "1,000 batched appends",
            "`json.dumps` and `write`, one sync",
            *medians(5 * bench.runs, batched, plain),
            1.5,
        )
        os.close(fd)

    def reopen(home):
        (id,) = [log.stem for log in home.glob("projects/*/*.jsonl")]

        def append():
            with namzu_store.open(home) as store, store.resume(id) as session:
                session.add_message(MESSAGE)

        return append

    times = medians(5 * bench.runs, reopen(bench.long_log()), reopen(bench.long_log(short=True)))
    yield Row("open a writer on the long log and append", "a new log", *times, 3)
