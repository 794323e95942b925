"""Building and keeping the index."""

import hashlib
import os
import statistics
import time

import namzu_store
from benchmarks.measure import (
    CLI,
    Row,
    agree,
    command,
    json_pass,
    logs_in,
    medians,
    seconds,
    walk_and_stat,
)


def _read_and_hash(paths):
    for path in paths:
        with open(path, "rb") as file:
            for line in file:
                hashlib.sha256(line).hexdigest()


def _rebuild(home):
    for file in home.glob("index.sqlite*"):
        file.unlink()
    os.sync()
    return command(CLI, "--home", home, "rebuild")


def rebuild(bench):
    home = bench.home()
    logs, runs, passes = logs_in(home), [], []
    for _ in range(bench.runs):
        runs.append(_rebuild(home))
        passes.append(seconds(lambda: json_pass(logs)))
    took, size = statistics.median(time for time, _ in runs), sum(map(os.path.getsize, logs))
    with namzu_store.open(home) as store:
        agree(store.sql("select sum(records) as n from sessions")[0]["n"], json_pass(logs))
    yield Row("`rebuild`", "one `json.loads` pass", took, statistics.median(passes), 1)
    yield Row("`rebuild`", "the floor: read and hash", took, seconds(lambda: _read_and_hash(logs)))
    yield Row(
        "index size",
        "the logs",
        (home / "index.sqlite").stat().st_size / 1e6,
        size / 1e6,
        0.2,
        "MB",
    )
    peak = max(megabytes for _, megabytes in runs)
    if bench.large:
        large, large_peak = _rebuild(bench.home(large=True))
        yield Row("`rebuild`, ten times the sessions", "the smaller home", large, took, 11)
        peak = max(peak, large_peak, _rebuild(bench.long_log())[1])
    yield Row("`rebuild`, largest process on any home", "the limit", peak, 300, 1, "MB")


def sync(bench):
    with namzu_store.open(bench.home()) as store:
        agree(store.sync().sessions, len(walk_and_stat(store.home)))
        times = medians(5 * bench.runs, store.sync, lambda: walk_and_stat(store.home))
    yield Row("`sync`, nothing changed", "a bare walk and `stat`", *times, 1.5)

    def after_an_append(home):
        with namzu_store.open(home) as store, store.resume(store.sessions()[0].id) as session:
            times = []
            for _ in range(10 * bench.runs):
                session.add_message("one more line")
                time.sleep(0.01)
                times.append(seconds(store.sync))
            return statistics.median(times)

    times = after_an_append(bench.long_log()), after_an_append(bench.long_log(short=True))
    yield Row("`sync` after an append to the long log", "a short log", *times, 2)
