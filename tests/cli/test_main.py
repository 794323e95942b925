import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from namzu_store.cli.terminal import width
from tests.logs import Log
from tests.support import CLI, chat, run


def on_terminal(home, *arguments, columns=80, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, columns, 0, 0))
    settings = (
        {k: v for k, v in os.environ.items() if k != "COLUMNS"} | {"PAGER": "cat"} | environment
    )
    process = subprocess.Popen(
        [*CLI, "--home", home, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=settings
    )
    os.close(theirs)
    printed = b""
    with suppress(OSError):
        while chunk := os.read(ours, 65536):
            printed += chunk
    os.close(ours)
    assert process.wait() == 0, printed
    return printed.decode().replace("\r\n", "\n")


@pytest.mark.slow
@pytest.mark.parametrize("columns", [40, 80, 200])
def test_tables_fit_the_terminal_and_honour_no_color(store, home, columns):
    id = chat(
        store,
        "数据库 needle " * 30,
        cwd="/a/" + "long" * 20,
        thread="t",
        actor="someone",
        tags=["x"],
    )
    for command in (
        ["ls"],
        ["tree", id],
        ["search", "needle"],
        ["stats"],
        ["sql", "select * from sessions"],
    ):
        plain = on_terminal(home, *command, columns=columns, NO_COLOR="1")
        assert "\x1b" not in plain and max(map(width, plain.splitlines())) <= columns
        coloured = on_terminal(home, *command, columns=columns)
        assert "\x1b[" in coloured and re.sub(r"\x1b\[\d+m", "", coloured) == plain
        assert "\x1b" not in run(home, *command).stdout
    assert "数据库" in on_terminal(home, "ls", columns=columns)


def test_a_terminal_gets_a_progress_bar_bars_and_a_pager(store, home):
    id = chat(store)
    assert "100%" in on_terminal(home, "rebuild") and run(home, "rebuild").stderr == ""
    assert "█" in on_terminal(home, "stats")
    assert "HELLO" in on_terminal(home, "show", id, PAGER="tr a-z A-Z")


def test_a_pipe_that_closes_early_gives_no_traceback(home):
    for _ in range(900):
        Log(home).turn("x" * 200)
    for options in ([], ["--json"]):
        process = subprocess.Popen(
            [*CLI, "--home", home, "ls", "-n0", *options], stdout=-1, stderr=-1
        )
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
        process.stderr.close()
    assert len(json.loads(run(home, "ls", "--json").stdout)) == 50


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


def test_the_shell_completes_commands_and_ids(store, home):
    id = chat(store)

    def complete(*words):
        line = {"COMP_WORDS": " ".join(["namzu-index", *words]), "COMP_CWORD": str(len(words))}
        return subprocess.check_output(
            CLI, env=os.environ | line | {"_NAMZU_INDEX_COMPLETE": "bash_complete"}, text=True
        )

    assert complete("reb") == "plain,rebuild\n"
    assert id in complete("--home", str(home), "show", id[:3])


@pytest.mark.parametrize("first", ["", "import logging"])
def test_a_logged_warning_is_one_harmless_line_and_ls_loads_no_logging(store, home, first):
    chat(store)
    code = f"""
import atexit, sys
{first}
def warn():
    print("logging" in sys.modules)
    import logging
    logging.getLogger("namzu_store").warning("%s", "a\\x1b[2J\\nb")
atexit.register(warn)
{CLI[-1]}
"""
    command = [sys.executable, "-c", code, "--home", home, "ls"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == "warning: a\\x1b[2J b\n" and done.stdout.endswith(f"{bool(first)}\n")
