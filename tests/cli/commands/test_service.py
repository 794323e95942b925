"""`service`. No real service manager is asked: a script takes its place on the PATH."""

import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys

import pytest

from namzu_store.cli.services import LaunchdAgent
from tests.support import eventually, run
from tests.transcripts import Claude

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="these are of systemd")


@pytest.fixture
def asked(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/systemctl").write_text(f'#!/bin/sh\necho "$2" >> {tmp_path}/asked\n')
    (tmp_path / "bin/systemctl").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return lambda: (tmp_path / "asked").read_text().split()


def units(tmp_path):
    return list(tmp_path.glob("HOME/.config/systemd/user/*.service"))


def test_install_status_and_remove(home, tmp_path, asked):
    def status():
        return json.loads(run(home, "service", "status", "--json").stdout)

    assert "ExecStart=" in run(home, "service", "install", "--dry-run").stdout
    assert not status()["installed"]
    run(home, "service", "install")
    assert asked() == ["daemon-reload", "enable", "restart"]
    assert status() == {"installed": True, "running": True, "file": str(*units(tmp_path))}
    for _ in "12":
        run(home, "service", "remove")
    assert (units(tmp_path), asked()[-1]) == ([], "disable")


def test_with_no_service_manager_it_says_what_else_to_run(home, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "watch --import" in run(home, "service", "install", code=1).stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="there is no systemd")
def test_systemd_accepts_the_unit_of_any_home(tmp_path, asked):
    run(tmp_path / 'a "b" 100% $HOME\\ é\n[x]', "service", "install")
    done = subprocess.run(["systemd-analyze", "verify", *units(tmp_path)], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.slow
def test_the_units_command_needs_none_of_this_shells_variables(home, tmp_path, asked, monkeypatch):
    Claude().turn("kept fresh").save(tmp_path / "elsewhere/projects")
    with monkeypatch.context() as shell:
        shell.setenv("CLAUDE_CONFIG_DIR", "elsewhere")
        run(home, "service", "install")
    (line,) = [line for line in units(tmp_path)[0].read_text().split("\n") if "ExecStart" in line]
    service = subprocess.Popen(line.removeprefix("ExecStart=").split(), cwd="/")
    try:
        eventually(lambda: "kept fresh" in run(home, "ls").stdout)
    finally:
        service.send_signal(signal.SIGTERM)
    assert service.wait(60) == 0


def test_launchd_gets_the_arguments_as_they_are():
    command = ["/a b/python", "--home", "<x> & é"]
    settings = plistlib.loads(LaunchdAgent("namzu-index").definition(command))
    assert (settings["ProgramArguments"], settings["RunAtLoad"]) == (command, True)
