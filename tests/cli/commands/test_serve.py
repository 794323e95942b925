"""`serve`, as a process."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from namzu_store import InvalidInputError, transfer
from tests.support import CLI, chat, eventually, plain_sqlite, run
from tests.web.client import Client


@contextmanager
def started(*arguments, stop=signal.SIGINT, **options):
    command = [*CLI, *map(str, arguments), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield Client(process.stdout.readline().strip())
        finally:
            process.send_signal(stop)
            _, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and "Traceback" not in errors, errors


def transcript(folder, name, prompt):
    folder.mkdir(exist_ok=True)
    line = {"type": "user", "uuid": name, "sessionId": name, "cwd": "/work"}
    line |= {"timestamp": "2026-03-02T10:00:00Z", "message": {"role": "user", "content": prompt}}
    (folder / f"{name}.jsonl").write_text(json.dumps(line) + "\n")


@pytest.mark.slow
def test_it_keeps_the_index_fresh_and_leaves_room_for_a_watcher(store, home, tmp_path):
    other = tmp_path / "other"

    def copy_in(prompt):
        chat(store, prompt)
        shutil.copytree(home / "projects", other / "projects", dirs_exist_ok=True)
        query = f"select count(*) from sessions where title = '{prompt}'"
        eventually(lambda: plain_sqlite(other / "index.sqlite", query) == "1")

    with started("--home", other, "serve", "--no-open", stop=signal.SIGTERM) as site:
        assert site.url.startswith("http://127.0.0.1:") and "No sessions yet" in site.page("/").text
        copy_in("alone")
        with subprocess.Popen([*CLI, "--home", other, "watch"], stderr=subprocess.PIPE) as watcher:
            try:
                assert b"Watching" in watcher.stderr.readline()
                copy_in("beside a watcher")
            finally:
                watcher.terminate()
        assert len(site.page("/").all(".title")) == 2


@pytest.mark.slow
def test_it_follows_what_was_imported_also_since_it_started(home, tmp_path):
    early, late = tmp_path / "early", tmp_path / "late"
    transcript(early, "a", "one"), transcript(late, "b", "two")
    run(home, "import", "claude-code", early)
    with started("--home", home, "serve", "--no-open") as site:
        run(home, "import", "claude-code", late)
        transcript(early, "c", "three"), transcript(late, "d", "four")
        eventually(lambda: set(site.page("/").texts(".title")) == {"one", "two", "three", "four"})


def test_a_source_is_remembered_only_when_asked_and_for_one_tenant(store, home, tmp_path):
    transcript(folder := tmp_path / "source", "a", "one")
    for how in ({}, {"remember": True, "dry_run": True}):
        transfer.import_history(store, "claude-code", folder, **how)
        assert transfer.remembered_sources(store) == []
    for how in ({"remember": True}, {"remember": True}, {}):
        transfer.import_history(store, "claude-code", folder, **how)
        assert transfer.remembered_sources(store) == [("claude-code", str(folder))]
    assert transfer.remembered_sources(store.for_tenant("a")) == []
    run(home, "import", "claude-code", folder, "--forget")
    assert transfer.remembered_sources(store) == []
    (home / "store/sources-owner.json").write_text("[1]")
    with pytest.raises(InvalidInputError, match=r"sources-owner\.json"):
        transfer.remembered_sources(store)


@pytest.mark.slow
def test_the_demo_opens_a_browser_with_a_token_that_works_once(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n'), browser.chmod(0o700)
    with started("demo", "--serve", env=os.environ | {"BROWSER": str(browser)}) as site:
        assert "Checkout totals are a cent off" in site.page("/").texts(".title")
        path = eventually(lambda: opened.exists() and opened.read_text().strip())[
            len(site.origin) :
        ]
        assert [site.ask(path, cookie=None).status for _ in range(2)] == [303, 403]


def test_a_port_that_is_taken_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: it is in use" in run(home, "serve", "--port", port, code=1).stderr


def test_without_the_extra_it_says_what_to_install(home, tmp_path, monkeypatch):
    (tmp_path / "uvicorn.py").write_text("raise ModuleNotFoundError('no uvicorn', name='uvicorn')")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ['PYTHONPATH']}")
    assert "pip install 'namzu-store[web]'" in run(home, "serve", code=1).stderr
