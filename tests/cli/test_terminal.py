"""Output to a terminal and to a pipe."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from namzu_store.render.text import width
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
    assert "█" in on_terminal(home, "stats", columns=120)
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
