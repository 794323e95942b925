"""What all commands share: JSON output, exit codes, the environment and warnings."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import CLI, chat, run


@pytest.mark.slow
def test_every_command_that_prints_results_prints_one_json_value(store, home):
    id = chat(store)
    commands = [
        ["rebuild"], ["sync"], ["verify"], ["ls"], ["show", id], ["drill", id], ["tree", id], ["stats"],
        ["search", "hello"], ["sql", "select 1"], ["repair", id], ["rename", id, "t"], ["tag", id, "x"],
        ["fork", id], ["checkpoints", id], ["export", id], ["archive", id, "--hide"], ["restore", id],
        ["archive", id, "--to", "cold"], ["restore", id], ["prune", "--keep", "9"],
        ["move-project", "/work", "/new"], ["demo"], ["rm", id, "--yes"],
    ]  # fmt: skip
    for command in commands:
        assert isinstance(json.loads(run(home, *command, "--json").stdout), list | dict)


@pytest.mark.slow
def test_exit_codes_and_asking_first(store, home):
    id = chat(store)
    assert "no session" in run(home, "show", "ffffffff", code=1).stderr
    run(home, "ls", "--limit", "-1", code=2)
    assert "no session" in run(home, "rm", "ffffffff", code=1, input="y\n").stderr
    for answer in ("n\n", ""):
        assert "for good" in run(home, "rm", id, code=1, input=answer).stderr and store.get(id)
    run(home, "rm", id, input="y\n")
    assert store.get(id) is None and "Deleted 0" in run(home, "rm", id, "--yes").stdout


def test_the_environment_names_the_home_and_the_index(store, home, tmp_path):
    id = chat(store)
    settings = os.environ | {"NAMZU_HOME": str(home), "NAMZU_INDEX": str(tmp_path / "i/x.sqlite")}
    assert id[-8:] in subprocess.check_output([*CLI, "ls"], env=settings, text=True)
    assert (tmp_path / "i/x.sqlite").exists() and not (home / "index.sqlite").exists()


@pytest.mark.parametrize("first", ["", "import logging"])
def test_a_logged_warning_is_one_harmless_line_and_ls_loads_no_logging(
    store, home, first, monkeypatch
):
    monkeypatch.delenv("NAMZU_TEST_DISCARDS")  # with it, tests/site loads logging
    chat(store)
    code = f"""
import atexit, sys
{first}
def warn():
    print("logging" in sys.modules)
    from namzu_store import errors
    errors.warn("a\\x1b[2J\\nb")
atexit.register(warn)
{CLI[-1]}
"""
    command = [sys.executable, "-c", code, "--home", home, "ls"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == "warning: a\\x1b[2J b\n" and done.stdout.endswith(f"{bool(first)}\n")
