"""`import` with no source, and what `ls` then shows."""

import json
import signal
import subprocess

import pytest

from tests.support import CLI, chat, eventually, run
from tests.transcripts import Claude, Codex


@pytest.fixture
def user(tmp_path):
    return tmp_path / "HOME"


def test_with_no_agent_it_says_where_it_looked(home):
    assert ".claude/projects" in run(home, "import").stdout
    assert json.loads(run(home, "import", "--json").stdout) == {}


def test_it_finds_every_agent_and_names_the_lines_that_are_new_to_it(home, user):
    made = Claude().turn("one")
    made.lines += [{"type": "from-the-future"}] * 2
    made.save(user / ".claude/projects")
    Codex().turn("two").save(user / ".codex")
    assert "Dry run" in run(home, "import", "--dry-run").stdout
    done = run(home, "import")
    rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines() if line}
    assert [rows[name][0] for name in ("claude-code", "codex", "Total")] == ["1", "1", "2"]
    assert "from-the-future (2)" in done.stderr and "namzu-index ls" in done.stdout
    assert json.loads(run(home, "import", "--json").stdout)["codex"]["unchanged"] == 1
    listed = run(home, "ls", "--agent", "codex").stdout
    assert "AGENT" in listed and "two" in listed and "one" not in listed


@pytest.mark.slow
def test_watch_waits_for_an_agent_that_is_missing(home, user):
    watcher = subprocess.Popen([*CLI, "--home", home, "watch", "--import"], stderr=subprocess.PIPE)
    try:
        assert b"Not found" in watcher.stderr.readline()
        Codex().turn("later").save(user / ".codex")
        eventually(lambda: "later" in run(home, "ls").stdout)
    finally:
        watcher.send_signal(signal.SIGTERM)
    assert b"Traceback" not in watcher.communicate(timeout=60)[1] and watcher.returncode == 0


def test_ls_leaves_out_orphans_and_empty_sessions_and_says_so(store, home, tmp_path):
    wanted = [chat(store, f"talk {number}") for number in range(3)]
    Claude().turn("orphan").save("source").rename(tmp_path / "source/agent-a.jsonl")
    run(home, "import", "claude-code", "source")
    for _ in range(3):
        store.create_session().close()
    *rows, last = run(home, "ls", "-n", 2).stdout.splitlines()[1:]
    assert [row[:8] for row in rows] == [id[-8:] for id in wanted[:0:-1]]
    assert last == "Not shown: 3 empty sessions. `ls --all` shows them."
    assert "and 1 orphaned sub-agent." in run(home, "ls").stdout
    assert "orphan" in run(home, "ls", "--children").stdout
    assert len(run(home, "ls", "--all").stdout.splitlines()) == 8
    assert len(json.loads(run(home, "ls", "--json").stdout)) == 7
