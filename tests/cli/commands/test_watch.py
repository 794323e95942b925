"""The `watch` command, as a process of its own."""

import json
import signal
import subprocess

import pytest

import namzu_store
from tests.logs import Log
from tests.support import CLI, eventually, plain_sqlite, run
from tests.transcripts import Claude


def test_watch_imports_as_files_change(store, home):
    transcript = Claude().turn("one")
    transcript.save("source")
    watcher = subprocess.Popen(
        [*CLI, "--home", home, "watch", "--import", "claude-code=source"], stderr=subprocess.PIPE
    )
    try:
        for turns in (1, 2):
            eventually(
                lambda n=turns: (
                    [s["turns"] for s in json.loads(run(home, "ls", "--json").stdout)] == [n]
                )
            )
            transcript.turn("more").save("source")
    finally:
        watcher.send_signal(signal.SIGTERM)
    assert b"Traceback" not in watcher.communicate(timeout=60)[1] and watcher.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_watch_shows_new_lines_in_a_plain_shell_and_stops_cleanly(home, stop):
    log = Log(home).turn("one")
    watcher = subprocess.Popen([*CLI, "--home", home, "watch"], stderr=subprocess.PIPE, text=True)
    try:
        assert "Watching" in watcher.stderr.readline()
        assert "another watcher" in run(home, "watch", code=1).stderr

        def shows(query, expected):
            eventually(lambda: plain_sqlite(home / "index.sqlite", query) == expected)

        log.turn("two")
        shows("select turns from sessions", "2")
        with namzu_store.open(home) as store, store.create_session("/ours") as session:
            for count in "123":
                session.add_message("from a writer that stays open")
                shows("select messages from sessions where project = '-ours'", count)
        grandchild = Log(home, parent=Log(home, parent=Log(home, "new")))
        shows("select max(depth) from sessions", "2")
        grandchild.turn("deep")
        shows("select turns from sessions where depth = 2", "1")
        (home / "projects/new").rename(home / "projects/moved")
        shows("select count(*) from sessions where project = 'moved'", "3")
        (home / "index.sqlite").unlink()
        eventually((home / "index.sqlite").exists)
        shows("select count(*) from sessions", "5")
    finally:
        watcher.send_signal(stop)
    assert watcher.communicate(timeout=30)[1] == "" and watcher.returncode == 0
