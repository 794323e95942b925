"""Rebuilding in workers, killed midway, and beside readers."""

import subprocess
import sys

import pytest

import namzu_store
from tests.logs import Log
from tests.support import output, python, run


@pytest.fixture
def large_home(home):
    """Large enough for worker processes."""
    for number in range(24):
        Log(home).turn(f"needle{number}", "hay " * 200_000)
    return home


def test_a_script_with_no_main_guard_can_rebuild_on_all_cores(large_home, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import namzu_store, sys\nprint('once')\nstore = namzu_store.open(sys.argv[1])\n"
        "print(store.rebuild().sessions, len(store.search('needle7')))"
    )
    assert (
        subprocess.check_output([sys.executable, script, large_home], text=True) == "once\n24 1\n"
    )


@pytest.mark.slow
def test_a_killed_builder_leaves_the_old_answers(large_home):
    kill = "store.rebuild(progress=lambda *_: os.kill(os.getpid(), 9))"
    for _ in range(2):
        assert python(kill, large_home).wait() == -9
        assert len(run(large_home, "ls").stdout.splitlines()) == 25


@pytest.mark.slow
def test_rebuilds_a_watcher_and_readers_at_once(large_home):
    with namzu_store.open(large_home) as store, store.watch():
        builders = [python("for _ in range(3): store.rebuild()", large_home) for _ in range(2)]
        check = "print({(len(store.sessions()), len(store.search('needle3'))) for _ in range(150)})"
        readers = [python(check, large_home) for _ in range(2)]
        while any(builder.poll() is None for builder in builders):
            assert store.sql("select count(*) as n from sessions") == [{"n": 24}]
        assert [output(process) for process in readers + builders] == ["{(24, 1)}"] * 2 + [""] * 2
