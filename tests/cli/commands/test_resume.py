"""`resume`, against a program that says how it was called."""

import json
import os
import subprocess

import pytest

from namzu_store.transfer import import_history
from tests.support import chat, run
from tests.transcripts import Claude, Codex


@pytest.fixture
def agent(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/claude").write_text('#!/bin/sh\nprintf "%s|" "$PWD" "$@"\n')
    (tmp_path / "bin/claude").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("name", ["plain", "it's $(touch x); `a` b", "two\nlines \x1b[2J é"])
def test_the_printed_command_and_run_both_reopen_it_in_its_folder(
    store, home, tmp_path, agent, name
):
    (folder := tmp_path / name).mkdir()
    made = Claude()
    made.user("hello", cwd=str(folder))
    import_history(store, "claude-code", made.save("source"))
    line = run(home, "resume", made.id[:13]).stdout
    assert line.rstrip("\n").isprintable()
    called = f"{folder}|--resume|{made.id}|"
    assert subprocess.check_output(["bash", "-c", line], text=True) == called
    assert run(home, "resume", made.id, "--run").stdout == called


def test_a_sub_agent_reopens_its_parent(store, home, tmp_path):
    made = Claude().turn("one")
    made.save("source")
    Claude(made.id).turn("task").save("child").rename(tmp_path / "source/-shop/agent-a.jsonl")
    import_history(store, "claude-code", "source")
    (child,) = store.children(made.id[:8])
    done = run(home, "resume", child.id, "--json")
    assert json.loads(done.stdout)["command"] == ["claude", "--resume", made.id]
    assert "/shop is not there" in run(home, "resume", child.id, "--run", code=1).stderr


def test_what_no_agent_can_reopen_is_refused(store, home):
    made = Codex().turn("one")
    made.lines[0]["payload"]["id"] = "--dangerous"
    import_history(store, "codex", made.save("source"))
    for id in (store.sessions()[0].id, chat(store)):
        assert "no command reopens" in run(home, "resume", id, code=1).stderr
