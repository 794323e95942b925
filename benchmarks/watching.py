"""The watcher: how soon it shows a line, what it costs when idle, and commands beside it."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import apsw
import watchfiles

import namzu_store
from benchmarks.measure import CLI, Row, agree, medians

WRITERS = 20
_WRITER = """
import random, sys, time, json, namzu_store
with namzu_store.open(sys.argv[1]) as store, store.create_session("/busy") as session:
    print(session.id, flush=True)
    input()
    times = []
    for _ in range(int(sys.argv[2])):
        time.sleep(random.uniform(0.05, 0.15))
        session.add_message({"role": "assistant", "content": "some more of the answer " * 20})
        times.append((store.files(session.id).log.stat().st_size, time.time()))
    print(json.dumps(times), flush=True)
    input()
"""


@contextmanager
def _watcher(home):
    process = subprocess.Popen([CLI, "--home", home, "watch"], stderr=subprocess.PIPE)
    try:
        process.stderr.readline()
        yield process
    finally:
        process.terminate()
        process.communicate()


def _cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _latencies(home, appends):
    """The 95th percentile from an append's return to a row, and to a bare event, in one run."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [
        subprocess.Popen([sys.executable, "-c", _WRITER, home, str(appends)], **pipes)
        for _ in range(WRITERS)
    ]
    ids = [writer.stdout.readline().strip() for writer in writers]
    rows, events, stop = {}, {id: [] for id in ids}, threading.Event()

    def poll():
        db = apsw.Connection(str(home / "index.sqlite"), flags=apsw.SQLITE_OPEN_READONLY)
        db.set_busy_timeout(10_000)
        while not stop.wait(0.002):
            for id, messages in db.execute(
                "SELECT id, messages FROM sessions WHERE project = '-busy'"
            ):
                for number in range(messages, 0, -1):
                    if rows.setdefault((id, number), now := time.time()) != now:
                        break

    def listen():
        for changes in watchfiles.watch(home / "projects/-busy", stop_event=stop):
            for _, path in changes:
                if path.endswith(".jsonl"):
                    events[path[-42:-6]].append((os.path.getsize(path), time.time()))

    threads = [threading.Thread(target=target) for target in (poll, listen)]
    for thread in threads:
        thread.start()
    while not events[ids[0]]:  # until the bare watcher is listening
        os.utime(home / f"projects/-busy/{ids[0]}.jsonl")
        time.sleep(0.2)
    for writer in writers:
        print(file=writer.stdin, flush=True)
    written = {
        id: json.loads(writer.stdout.readline()) for id, writer in zip(ids, writers, strict=True)
    }

    def all_seen(id):
        return (id, appends) in rows and any(size >= written[id][-1][0] for size, _ in events[id])

    deadline = time.monotonic() + 60
    while not all(map(all_seen, ids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    stop.set()
    for thread in threads:
        thread.join()
    for writer in writers:
        writer.communicate("\n")
    ours = [rows[id, n] - at for id in ids for n, (_, at) in enumerate(written[id], 1)]
    theirs = [
        min(t for seen, t in events[id] if seen >= size) - at
        for id in ids
        for size, at in written[id]
    ]
    with namzu_store.open(home) as store:
        for id in ids:
            store.delete(id)
    return [statistics.quantiles(times, n=20)[-1] for times in (ours, theirs)]


def watch(bench):
    home = bench.home()
    with _watcher(home) as watcher:
        listing, imports = (
            [CLI, "--home", home, "ls"],
            [sys.executable, "-c", "import apsw, msgspec, click"],
        )
        agree(len(subprocess.check_output(listing).splitlines()) > 1, True)
        runs = [
            lambda c=c: subprocess.run(c, stdout=subprocess.DEVNULL) for c in (listing, imports)
        ]
        yield Row(
            "`namzu-index ls`, the whole process",
            "importing apsw, msgspec and click",
            *medians(10 * bench.runs, *runs),
            1.5,
        )
        if sys.platform == "linux":
            before, idle = _cpu_seconds(watcher.pid), 65 if bench.large else 1
            time.sleep(idle)
            yield Row(
                "the watcher when idle",
                "one core",
                100 * (_cpu_seconds(watcher.pid) - before) / idle,
                100,
                0.02,
                "%",
            )
        times = _latencies(home, 20 * bench.runs if bench.large else 3)
        yield Row(
            f"append to visible, 95th percentile, {WRITERS} writers",
            "a bare watchfiles event",
            *times,
            1,
        )
