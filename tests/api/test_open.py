"""Opening a home."""

import os
import stat
import subprocess

import pytest

import namzu_store
from namzu_store import ClosedError
from tests.support import chat, python, run


def test_a_missing_home_and_the_older_layout_say_what_to_run(home, tmp_path):
    assert "namzu-index demo" in run(tmp_path / "nothing", "ls", code=1).stderr
    assert not (tmp_path / "nothing").exists()
    (home / "projects/prj_abc/sessions").mkdir(parents=True)
    for command in ("rebuild", "ls"):
        assert "namzu-index import legacy" in run(home, command).stderr


def test_opening_and_writing_touch_no_index_and_files_are_private(tmp_path):
    with namzu_store.open(tmp_path / "a/b") as store:
        assert not (tmp_path / "a").exists()
        chat(store)
    assert sorted(os.listdir(tmp_path / "a/b")) == ["identity.json", "projects", "store"]
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (tmp_path / "a").rglob("*")
    }
    assert modes == {(True, 0o700), (False, 0o600)}
    with pytest.raises(ClosedError):
        store.sessions()


def test_a_writer_that_outlives_the_modules_at_exit_prints_nothing(home):
    code = (
        "with store.create_session() as session: session.add_message('hi')\n"
        "time.kept = lambda: session"  # a built-in module is emptied last
    )
    process = python(code, home, stderr=subprocess.PIPE)
    assert process.communicate(timeout=60) == ("", "")
