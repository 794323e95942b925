"""Importing Claude Code transcripts."""

import json
import os
import shutil
import statistics
import subprocess
import uuid

import apsw

import namzu_store
from benchmarks import agentsview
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
from namzu_store.transfer import import_history


def _agentsview(source, folder, sessions):
    if not (program := agentsview.program()):
        return None
    settings = {"env": agentsview.environment(source, folder), "stderr": subprocess.DEVNULL}
    took, _ = command(*agentsview.OFFLINE, program, "sync", **settings)
    agree(
        apsw.Connection(str(folder / "sessions.db")).execute("SELECT count(*) FROM sessions").get,
        sessions,
    )
    return took


def _grower(store, source):
    """Imports a transcript, and returns what adds one prompt to it and imports it again."""
    (file,) = logs_in(source)
    import_history(store, "claude-code", source)

    def grow():
        line = {"type": "user", "uuid": str(uuid.uuid4()), "message": {"content": "and then?"}}
        with open(file, "a") as end:
            print(json.dumps(line), file=end)
        agree(import_history(store, "claude-code", source).messages, 1)

    return grow


def _one_more_line(bench):
    with namzu_store.open(bench.scratch()) as long, namzu_store.open(bench.scratch()) as short:
        growers = [
            _grower(store, shutil.copytree(bench.transcript(store is short), bench.scratch() / "t"))
            for store in (long, short)
        ]
        times = medians(5 * bench.runs, *growers)
    return Row("the import of one more line, 50 MB", "a short transcript", *times, 2)


def _first_import(bench, source, work):
    """Returns the home that it filled."""
    files, runs, passes, peers = logs_in(source), [], [], []
    for _ in range(bench.runs):
        home = bench.scratch()
        os.sync()
        runs.append(command(CLI, "--home", home, "import", "claude-code", source))
        passes.append(seconds(lambda: json_pass(files)))
        peers.append(_agentsview(source, bench.scratch(), len(files)))
    with namzu_store.open(home) as store:
        unchanged = import_history(store, "claude-code", source).unchanged
        agree(store.sync().sessions, unchanged, len(files))
    took, peer = statistics.median(time for time, _ in runs), peers[0] and statistics.median(peers)
    yield Row(f"{work}, indexed", "one `json.loads` pass", took, statistics.median(passes), 4)
    yield Row(f"{work}, indexed", "`agentsview sync`", took, peer, 1 / 3)
    yield Row(f"{work}, largest process", "the limit", max(peak for _, peak in runs), 500, 1, "MB")
    return home


def imports(bench):
    source = bench.transcripts()
    home = yield from _first_import(bench, source, "`import claude-code`")
    yield from _first_import(bench, bench.transcripts(False), "an import of conversation alone")
    with namzu_store.open(home) as store:
        again = medians(
            5 * bench.runs,
            lambda: import_history(store, "claude-code", source),
            lambda: walk_and_stat(source),
        )
    yield Row("the import again, nothing new", "a bare walk and `stat`", *again)
    yield _one_more_line(bench)
